/* Fails one allocation or system call. The Makefile links the wrappers in. */
#pragma once

extern thread_local long calls_until_fault; /* negative for none */
extern bool fault_was_reached;
