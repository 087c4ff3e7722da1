/* Info tables that Cmm cannot write. Before GHC 9.6, it has no way to give a function its arity. */

#include "probes.h"

#if defined(__aarch64__)
#define JUMP "b "
#else
#define JUMP "jmp "
#endif

#define TEXT(number) #number
#define NUMBER(number) TEXT(number)

/* StgFunInfoTable in rts/storage/InfoTables.h, with the code after it. */
#define FUNCTION(name, arguments, pointers, words, type, code)                     \
    __asm__(".text\n.balign 8\n"                                                   \
            ".long " NUMBER(arguments) ", 1, " #pointers ", " #words ", " NUMBER(type) ", 0\n" \
            ".globl " #name "_info\n.type " #name "_info, %function\n" #name "_info:\n" \
            JUMP #code "\n.size " #name "_info, . - " #name "_info\n")

FUNCTION(stg_fun_applied, ARG_P, 2, 3, FUN, stg_fun_applied_entry);
FUNCTION(stg_fun_running, ARG_NONE, 2, 3, FUN, stg_fun_running_entry);

/* What a node holds in place of a value that it has lost. These are functions so that gdb, which
   reads numbers by itself, takes neither for a constructor. */
FUNCTION(stg_fun_collected, ARG_P, 0, 0, FUN_STATIC, stg_fun_applied_entry);
FUNCTION(stg_fun_untracked, ARG_P, 0, 0, FUN_STATIC, stg_fun_applied_entry);

extern const StgInfoTable stg_fun_collected_info, stg_fun_untracked_info;
const void *stg_fun_collected_closure[2] = {&stg_fun_collected_info};
const void *stg_fun_untracked_closure[2] = {&stg_fun_untracked_info};

/* The runtime gives this table to each thunk that it interrupts. See fun_resume_marks. */
__asm__(".text\n.balign 8\n.long 0, 0, " NUMBER(AP_STACK) ", 0\n"
        ".globl __wrap_stg_AP_STACK_info\n__wrap_stg_AP_STACK_info:\n"
        ".globl stg_fun_interrupted_info\n.type stg_fun_interrupted_info, %function\n"
        "stg_fun_interrupted_info:\n" JUMP "stg_fun_resume_thunk\n"
        ".size stg_fun_interrupted_info, . - stg_fun_interrupted_info\n");
