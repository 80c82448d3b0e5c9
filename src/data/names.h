/* Types and operations by the names that shmcoll.h gives them. */
#pragma once

const char *type_name(unsigned type);
/* 0 stands for a user's operation. */
const char *builtin_name(unsigned builtin);
