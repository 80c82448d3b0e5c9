# The test programs, examples and benchmarks. scripts/test builds and runs them.
SUPPORT := $(call objects,tests/support/reference.c tests/support/scenario.c)
DIRECT_SUPPORT := $(SUPPORT) $(call objects,tests/support/direct.c)
IN_PLACE = -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD)/lib)
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)/*.c))

.PHONY: tests core-tests
tests: all core-tests
core-tests: core $(call programs,tests/api)

$(BUILD)/obj/tests/%.o: LANGUAGE += -Itests

$(BUILD)/tests/api/%: $(BUILD)/obj/tests/api/%.o $(DIRECT_SUPPORT) $(BUILD)/lib/libshmcoll.so
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(IN_PLACE) -lshmcoll -lm -o $@

define mpi_test_rules
tests: $(patsubst tests/mpi/%.c,$(BUILD)/tests/$(1)/%,$(wildcard tests/mpi/*.c))
$(BUILD)/obj/$(1)/tests/%.o: LANGUAGE += -Itests

$(BUILD)/tests/$(1)/%: $(BUILD)/obj/$(1)/tests/mpi/%.o $(SUPPORT)
	@mkdir -p $$(@D)
	$$(LINK) $$^ $$(MPI_LIBS_$(1)) -lm -o $$@
endef
$(foreach family,$(FAMILIES),$(eval $(call mpi_test_rules,$(family))))
