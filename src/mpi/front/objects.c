#include "mpi/front/objects.h"

#include <dlfcn.h>
#include <link.h>

struct search {
    uintptr_t address;
    int wanted_order;
    struct object found;
};

static int visit(struct dl_phdr_info *info, size_t, void *context)
{
    struct search *search = context;
    bool matches = ++search->found.order == search->wanted_order;
    for (const ElfW(Phdr) *part = info->dlpi_phdr; part < info->dlpi_phdr + info->dlpi_phnum;
         part++)
        matches |= search->address && part->p_type == PT_LOAD &&
                   search->address - info->dlpi_addr - part->p_vaddr < part->p_memsz;
    if (matches)
        search->found.path = info->dlpi_name;
    return matches;
}

static struct object search_for(const void *address, int order)
{
    struct search search = { (uintptr_t)address, order, { nullptr, -1 } };
    dl_iterate_phdr(visit, &search);
    return search.found;
}

struct object object_holding(const void *address)
{
    return search_for(address, -1);
}

struct object object_at(int order)
{
    return search_for(nullptr, order);
}

void *find_quietly(void *handle, const char *symbol)
{
    void *found = dlsym(handle, symbol);
    if (!found)
        dlerror();
    return found;
}

void *object_pin(struct object object)
{
    void *handle =
        object.path && *object.path ? dlopen(object.path, RTLD_LAZY | RTLD_NOLOAD) : nullptr;
    if (!handle)
        dlerror();
    return handle;
}

void *object_find(struct object object, const char *symbol)
{
    void *handle = object_pin(object), *found = handle ? find_quietly(handle, symbol) : nullptr;
    if (handle)
        dlclose(handle);
    return found;
}

void *object_own(struct object object, const char *symbol)
{
    void *found = object_find(object, symbol);
    return found && object_holding(found).order == object.order ? found : nullptr;
}

bool is_an_interposer(const void *address)
{
    const struct object object = object_holding(address);
    return object.order == object_holding("ours").order ||
           object_own(object, "shmcoll_private_front") ||
           object_own(object, "shmcoll_comm_from_mpi");
}
