# The installed tree finds its parts by relative paths, so it can be moved.
ROOT = $(DESTDIR)$(PREFIX)
DIST := shmcoll-$(VERSION)

.PHONY: install uninstall dist
install: all
	install -d "$(ROOT)/bin" "$(ROOT)/include" "$(ROOT)/lib/pkgconfig" "$(ROOT)/lib/cmake/shmcoll" \
	    "$(ROOT)/lib/shmcoll" "$(ROOT)/share/man/man1" "$(ROOT)/share/man/man3" "$(ROOT)/share/doc/shmcoll" \
	    "$(ROOT)/share/modulefiles/shmcoll"
	install $(BUILD)/bin/shmcoll "$(ROOT)/bin"
	install -m 644 include/*.h "$(ROOT)/include"
	install -m 644 $(BUILD)/lib/$(SONAME) $(BUILD)/lib/libshmcoll.a $(BUILD)/lib/libshmcoll-mpi.so \
	    $(FAMILIES:%=$(BUILD)/lib/libshmcoll-%.so) "$(ROOT)/lib"
	ln -sf $(SONAME) "$(ROOT)/lib/libshmcoll.so"
	$(if $(FAMILIES),install $(FAMILIES:%=$(BUILD)/lib/shmcoll/bench-%) "$(ROOT)/lib/shmcoll")
	for name in shmcoll $(FAMILIES:%=shmcoll-%); do \
	    sed "s/@NAME@/$$name/; s/@VERSION@/$(VERSION)/" packaging/shmcoll.pc.in | \
	    install -m 644 /dev/stdin "$(ROOT)/lib/pkgconfig/$$name.pc" || exit 1; done
	install -m 644 packaging/shmcollConfig.cmake "$(ROOT)/lib/cmake/shmcoll"
	sed 's/@VERSION@/$(VERSION)/' packaging/shmcollConfigVersion.cmake.in | \
	    install -m 644 /dev/stdin "$(ROOT)/lib/cmake/shmcoll/shmcollConfigVersion.cmake"
	sed 's/@VERSION@/$(VERSION)/' packaging/modulefile.in | \
	    install -m 644 /dev/stdin "$(ROOT)/share/modulefiles/shmcoll/$(VERSION)"
	install -m 644 man/*.1 "$(ROOT)/share/man/man1"
	install -m 644 man/*.3 "$(ROOT)/share/man/man3"
	install -m 644 README.md CHANGELOG.md docs/* "$(ROOT)/share/doc/shmcoll"

uninstall:
	rm -rf "$(ROOT)/share/modulefiles/shmcoll" "$(ROOT)/lib/shmcoll" "$(ROOT)/lib/cmake/shmcoll" "$(ROOT)/share/doc/shmcoll"
	cd "$(ROOT)" && rm -f bin/shmcoll include/shmcoll.h include/shmcoll_mpi.h lib/$(SONAME) \
	    lib/libshmcoll.so lib/libshmcoll.a lib/libshmcoll-*.so lib/pkgconfig/shmcoll.pc \
	    lib/pkgconfig/shmcoll-*.pc share/man/man1/shmcoll.1 share/man/man3/shmcoll.3

dist:
	@mkdir -p $(BUILD)
	git archive --prefix=$(DIST)/ -o $(BUILD)/$(DIST).tar.gz HEAD
