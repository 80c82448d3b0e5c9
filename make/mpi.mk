# One interposer for each family among the compiler wrappers in MPICC; the first of a family wins.
MPICC ?= mpicc.openmpi mpicc.mpich mpicc_abi mpicc
FRONT_SOURCES := $(wildcard src/mpi/front/*.c)
FRONT := $(call objects,$(FRONT_SOURCES))
MPI_SOURCES := $(filter-out $(FRONT_SOURCES),$(wildcard src/mpi/*/*.c))
FAMILIES :=
LINK_INTERPOSER = $(LINK) -shared -Wl,-soname,$(@F),--version-script,$(filter %.map,$^),-z,nodelete,-Bsymbolic-functions

# It may be loaded into every process of a site, so it needs only the C library.
all: $(BUILD)/lib/libshmcoll-mpi.so
$(BUILD)/lib/libshmcoll-mpi.so: $(FRONT) $(call objects,$(addprefix src/base/,launcher.c parse.c status.c)) src/mpi/front/front.map
	@mkdir -p $(@D)
	$(LINK_INTERPOSER) $(filter %.o,$^) -ldl -o $@

define family_rules
FAMILIES += $(1)
MPI_INCLUDES_$(1) := $$(shell scripts/mpi-flags includes $(2))
MPI_LIBS_$(1) := $$(shell scripts/mpi-flags libs $(2))
MPI_OBJECTS_$(1) := $(MPI_SOURCES:%.c=$(BUILD)/obj/$(1)/%.o) $(FRONT)
all: $(BUILD)/lib/libshmcoll-$(1).so $(BUILD)/lib/shmcoll/bench-$(1)

$(BUILD)/obj/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$$(COMPILE) $$(MPI_INCLUDES_$(1)) -c $$< -o $$@

$(BUILD)/lib/libshmcoll-$(1).so: $$(MPI_OBJECTS_$(1)) $(CORE) src/mpi/interposer.map
	@mkdir -p $$(@D)
	$$(LINK_INTERPOSER) $$(filter %.o,$$^) $$(LIBS) -o $$@

$(BUILD)/lib/shmcoll/bench-$(1): $(patsubst %.c,$(BUILD)/obj/$(1)/%.o,$(wildcard tools/bench/*.c)) \
        $(call objects,src/base/parse.c src/base/status.c)
	@mkdir -p $$(@D)
	$$(LINK) $$^ $$(MPI_LIBS_$(1)) -lm -o $$@
endef

add_family = $(if $(filter-out $(FAMILIES),$(1)),$(eval $(call family_rules,$(1),$(2))))
$(foreach wrapper,$(MPICC),$(call add_family,$(shell scripts/mpi-flags family $(wrapper)),$(wrapper)))
