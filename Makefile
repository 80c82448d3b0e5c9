# `make` leaves $(BUILD)/bin/shmcoll and $(BUILD)/lib, usable in place. docs/install.md has the variables.
BUILD ?= build
PREFIX ?= /usr/local
CFLAGS ?= -O2 -g
OBJCOPY ?= objcopy
VERSION := $(shell sed -n 's/^\#define SHMCOLL_VERSION "\(.*\)"/\1/p' include/shmcoll.h)
SONAME := libshmcoll.so.0

WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla \
    -Wformat=2 -Wno-format-nonliteral -Wundef $(if $(WERROR),-Werror)
LANGUAGE := -std=c23 -D_GNU_SOURCE -Iinclude -Isrc -Itools -DLIBRARY_FROM_BINARY='"../lib"'
# Without contraction, a sum has the same bits whichever kernels a rank runs.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) -pthread -fPIC -fvisibility=hidden -fno-plt \
    -fno-semantic-interposition -ffp-contract=off -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS)
LIBS := -lnuma -ldl -lm

ifneq ($(findstring x86_64,$(shell $(CC) -dumpmachine)),)
KERNEL_SETS := avx2 avx512
LANGUAGE += -mprfchw
endif
KERNEL_FLAGS_avx2 := -mavx2 -mf16c
KERNEL_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl -mf16c

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
CORE_SOURCES := $(sort $(shell find src -name '*.c' -not -path 'src/mpi/*'))
CORE := $(call objects,$(CORE_SOURCES)) $(KERNEL_SETS:%=$(BUILD)/obj/src/data/kernels-%.o)

.PHONY: all core clean
.SECONDARY:
all: core
core: $(BUILD)/bin/shmcoll $(BUILD)/lib/libshmcoll.so $(BUILD)/lib/libshmcoll.a

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

$(BUILD)/obj/src/data/kernels.o: COMPILE += -O3
$(KERNEL_SETS:%=$(BUILD)/obj/src/data/kernels-%.o): $(BUILD)/obj/src/data/kernels-%.o: src/data/kernels.c
	@mkdir -p $(@D)
	$(COMPILE) -O3 $(KERNEL_FLAGS_$*) -DKERNEL_SET=$* -c $< -o $@

$(BUILD)/lib/$(SONAME): $(CORE) src/shmcoll.map
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script,src/shmcoll.map,-z,nodelete,-Bsymbolic-functions $(CORE) $(LIBS) -o $@

$(BUILD)/lib/libshmcoll.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

# One object with its internal names hidden, so that they cannot clash with a program's.
$(BUILD)/lib/libshmcoll.a: $(CORE)
	@mkdir -p $(@D)
	$(CC) -r -nostdlib $(CORE) -o $(BUILD)/obj/shmcoll.o
	$(OBJCOPY) --localize-hidden $(BUILD)/obj/shmcoll.o
	$(AR) rcs $@ $(BUILD)/obj/shmcoll.o

$(BUILD)/bin/shmcoll: $(call objects,$(wildcard tools/cli/*.c)) $(CORE)
	@mkdir -p $(@D)
	$(LINK) $^ $(LIBS) -o $@

compile_commands.json: Makefile $(wildcard make/*.mk)
	bear --output $@ -- $(MAKE) -B BUILD=$(BUILD)/commands tests

clean:
	rm -rf $(BUILD)

include make/mpi.mk make/install.mk make/test.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
