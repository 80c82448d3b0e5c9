/* The objects that the dynamic loader has loaded. Nothing here leaves a trace for dlerror. */
#pragma once

#include "base/basics.h"

struct object {
    const char *path; /* empty for the executable, null for none */
    int order;        /* in which it was loaded */
};

struct object object_holding(const void *address);
struct object object_at(int order);
/* As dlsym does on its handle: in the object, and then in those that it needs. */
void *object_find(struct object object, const char *symbol);
/* Likewise, but not in the others. */
void *object_own(struct object object, const char *symbol);
/* Keeps it loaded for good, and returns its handle. */
void *object_pin(struct object object);
void *find_quietly(void *handle, const char *symbol);
/* Whether the address lies in one of shmcoll's interposers, of this installation or another. */
bool is_an_interposer(const void *address);
