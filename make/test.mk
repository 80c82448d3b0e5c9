# The test programs, examples and benchmarks. scripts/test builds and runs them.
SUPPORT := $(call objects,tests/support/reference.c tests/support/scenario.c)
DIRECT_SUPPORT := $(SUPPORT) $(call objects,tests/support/direct.c)
IN_PLACE = -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD)/lib)
programs = $(patsubst %.c,$(BUILD)/%,$(wildcard $(1)/*.c))

.PHONY: tests core-tests mpi-tests benchmarks
tests: all core-tests $(if $(filter -fsanitize% --coverage,$(CFLAGS)),,$(BUILD)/tests/sim/model) mpi-tests benchmarks
benchmarks: all $(call programs,bench)
core-tests: core $(call programs,tests/api) $(call programs,examples) $(BUILD)/tests/unit \
    $(addprefix $(BUILD)/tests/sim/,faults leaders) \
    $(addprefix $(BUILD)/tests/special/,placement setup_faults strangers without_mbind)

$(BUILD)/obj/tests/%.o: LANGUAGE += -Itests

$(BUILD)/tests/api/%: $(BUILD)/obj/tests/api/%.o $(DIRECT_SUPPORT) $(BUILD)/lib/libshmcoll.so
	@mkdir -p $(@D)
	$(LINK) $(filter %.o,$^) $(IN_PLACE) -lshmcoll -lm -o $@

$(BUILD)/tests/unit: $(call objects,$(wildcard tests/unit/*.c)) $(SUPPORT) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) $(shell pkg-config --libs check) -lm -o $@

$(BUILD)/tests/special/%: $(BUILD)/obj/tests/special/%.o $(DIRECT_SUPPORT) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -lm $(WRAPS) -o $@

WRAPPED := malloc calloc mmap fopen dlopen memfd_create fchmod fstat ftruncate fallocate socket bind \
    connect listen getsockopt sendmsg recvmsg getrandom mbind pthread_create
FAULTY := $(call objects,tests/support/faulty.c)
$(BUILD)/tests/special/setup_faults: $(FAULTY)
$(BUILD)/tests/special/setup_faults: WRAPS = $(WRAPPED:%=-Wl,--wrap=%)

# The simulator's copy of the protocol reports each message, and checks the invariants.
PROTOCOL := $(filter src/coll/% src/hier/% src/shm/policy/% src/shm/channel.c src/shm/pool.c,$(CORE_SOURCES))
SIMULATOR := $(call objects,tests/sim/cluster.c tests/sim/wires.c) $(SUPPORT) \
    $(filter-out $(call objects,$(PROTOCOL)),$(CORE))
$(BUILD)/obj/tests/sim/%.o: LANGUAGE += -DOBSERVE_MESSAGES -DCHECK_INVARIANTS
$(BUILD)/obj/observed/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -DOBSERVE_MESSAGES -DCHECK_INVARIANTS -c $< -o $@

$(BUILD)/tests/sim/%: $(BUILD)/obj/tests/sim/%.o $(SIMULATOR) $(PROTOCOL:%.c=$(BUILD)/obj/observed/%.o)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

# The model's copy reports every access; see tests/sim/watched.h.
$(BUILD)/obj/watched/%.o: %.c
	@mkdir -p $(@D)
	gcc $(LANGUAGE) -Itests -O2 -g -w -MMD -MP -DOBSERVE_MESSAGES -DWATCHED -include sim/watched.h \
	    -fsanitize=thread --param tsan-instrument-func-entry-exit=0 -c $< -o $@

$(BUILD)/tests/sim/model: $(call objects,$(addprefix tests/sim/,model.c coherence.c cores.c hooks.c)) $(SIMULATOR) \
        $(patsubst %.c,$(BUILD)/obj/watched/%.o,$(PROTOCOL) tests/sim/watched.c)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

$(BUILD)/tests/fuzz: tests/special/fuzz.c $(wildcard src/base/*)
	@mkdir -p $(@D)
	clang-22 $(LANGUAGE) -Itests -g -O1 -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	    $(filter %.c,$^) -o $@

$(call programs,examples) $(call programs,bench): $(BUILD)/%: $(BUILD)/obj/%.o $(BUILD)/lib/libshmcoll.so
	@mkdir -p $(@D)
	$(LINK) $< $(IN_PLACE) -lshmcoll -lm -o $@

define mpi_test_rules
benchmarks: $(patsubst bench/mpi/%.c,$(BUILD)/bench/$(1)/%,$(wildcard bench/mpi/*.c))
$(BUILD)/bench/$(1)/%: $(BUILD)/obj/$(1)/bench/mpi/%.o
	@mkdir -p $$(@D)
	$$(LINK) $$^ $$(MPI_LIBS_$(1)) -lm -o $$@

mpi-tests: $(patsubst tests/mpi/%.c,$(BUILD)/tests/$(1)/%,$(wildcard tests/mpi/*.c)) $(BUILD)/tests/$(1)/beside_mpi
$(BUILD)/obj/$(1)/tests/%.o: LANGUAGE += -Itests

$(BUILD)/tests/$(1)/%: $(BUILD)/obj/$(1)/tests/mpi/%.o $(SUPPORT)
	@mkdir -p $$(@D)
	$$(LINK) $$^ $$(MPI_LIBS_$(1)) -lm -o $$@

mpi-tests: $(BUILD)/tests/$(1)/init_faults
$(BUILD)/tests/$(1)/init_faults: $(BUILD)/obj/$(1)/tests/special/init_faults.o $(FAULTY) $(MPI_OBJECTS_$(1)) $(CORE)
	@mkdir -p $$(@D)
	$$(LINK) $$^ -Wl,--no-as-needed $$(MPI_LIBS_$(1)) $(LIBS) $(WRAPPED:%=-Wl,--wrap=%) -o $$@

$(BUILD)/tests/$(1)/beside $(BUILD)/tests/$(1)/survivors: $(BUILD)/tests/$(1)/%: \
    $(BUILD)/obj/$(1)/tests/mpi/%.o $(DIRECT_SUPPORT)
$(BUILD)/tests/$(1)/beside_mpi: $(BUILD)/obj/$(1)/examples/mpi/beside_mpi.o
$(addprefix $(BUILD)/tests/$(1)/,beside survivors beside_mpi): $(BUILD)/lib/libshmcoll-$(1).so
	@mkdir -p $$(@D)
	$$(LINK) $$(filter %.o,$$^) $$(IN_PLACE) -lshmcoll-$(1) $$(MPI_LIBS_$(1)) -lm -o $$@
endef
$(foreach family,$(FAMILIES),$(eval $(call mpi_test_rules,$(family))))

.PHONY: coverage
coverage:
	$(MAKE) BUILD=$(BUILD)/coverage CFLAGS='-O1 -g --coverage -fprofile-update=atomic' tests
	BUILD=$(BUILD)/coverage SANITIZED=1 SEEDS=300 tests/run $(or $(SUITES),core api)
	gcovr --filter src/ --gcov-ignore-parse-errors --html-details $(BUILD)/coverage/index.html --print-summary $(BUILD)/coverage
