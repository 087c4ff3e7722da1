/* Keeps each capability's history and trace in step with its threads.

   The history is a ring of events: the probes add one as each mark is set, and as it exits. The hooks
   here add the rest, which is a change of thread, and whatever cuts a stack without returning.

   The trace has a copy of the events of the functions that the debugger has flagged. The debugger reads
   it when it is full, and before a collection, a wait or I/O. So it keeps nothing alive, and its lines
   come in order with the program's own output. */

#include "probes.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>

StgRegTable *__real_StgRun(StgFunPtr code, StgRegTable *registers);
StgRegTable *__real_resumeThread(void *task);
void __real_awakenBlockedExceptionQueue(Capability *capability, StgTSO *thread);
StgWord __real_raiseExceptionHelper(StgRegTable *registers, StgTSO *thread, StgClosure *exception);
StgWord __real_findRetryFrameHelper(Capability *capability, StgTSO *thread);
StgWord __real_findAtomicallyFrameHelper(Capability *capability, StgTSO *thread);
int __real_maybePerformBlockedException(Capability *capability, StgTSO *thread);
void __real_throwToSingleThreaded(Capability *capability, StgTSO *thread, StgClosure *exception);
int __real_fdReady(int descriptor, bool is_write, int64_t milliseconds, bool is_socket);

extern const StgWord fun_capability_number_offset, fun_registers_offset;

enum { USUAL_LENGTH = 2048, LEAST_LENGTH = 16, MOST_LENGTH = 1000000, MOST_PASSED_FRAMES = 2048 };

Recorder fun_capabilities[1 << CAPABILITY_BITS];
StgWord32 fun_run_counts[RUN_COUNTS];
StgWord fun_last_record;

/* The debugger writes these. */
StgWord fun_history_length = USUAL_LENGTH, fun_is_tracing;
const StgInfoTable *fun_nan_tables[2]; /* Those of Double and Float; null unless a NaN is wanted. */

/* The debugger has breakpoints in these. */
__attribute__((noinline)) void fun_at_start(void) { __asm__ volatile("" ::: "memory"); }
__attribute__((noinline)) void fun_at_drain(void) { __asm__ volatile("nop" ::: "memory"); }

static StgRegTable *registers_of(Capability *capability)
{
    return (StgRegTable *)((char *)capability + fun_registers_offset);
}

static Capability *capability_of(StgRegTable *registers)
{
    return (Capability *)((char *)registers - fun_registers_offset);
}

static uint32_t number_of(Capability *capability)
{
    return *(uint32_t *)((char *)capability + fun_capability_number_offset);
}

/* Gives the ring a new length, and keeps its newest events. */
static void resize(Recorder *own, StgInt length)
{
    Event *ring = calloc(length, sizeof(Event)), *old = own->first, *event = own->next;
    if (!ring && !old) barf("no memory for the history of a debug build");
    if (!ring) {
        fun_history_length = own->end - own->first;
        return;
    }
    for (StgInt age = 1; age <= stg_min(length, own->end - own->first); age++) {
        event = before(own, event);
        ring[length - age] = *event;
    }
    own->next = own->first = ring;
    own->end = ring + length;
    free(old);
}

static Recorder *recorder_of(Capability *capability)
{
    Recorder *own = &fun_capabilities[number_of(capability)];
    StgInt length = stg_min(stg_max(fun_history_length, LEAST_LENGTH), MOST_LENGTH);
    if (own->end - own->first == length) return own;
    int threads_error = errno;
    if (!own->records) {
        own->last_call = number_of(capability);
        own->registers = registers_of(capability);
        own->records = calloc(RECORD_COUNT, sizeof(Record));
        if (!own->records) barf("no memory for the trace of a debug build");
    }
    resize(own, length);
    errno = threads_error;
    return own;
}

static void drain(Recorder *own)
{
    StgWord written = own->written;
    fun_at_drain();
    own->reported = written;
}

static void drain_if_due(Recorder *own)
{
    if (own->due > own->reported) drain(own);
}

Mark *fun_first_mark(StgPtr frame, bool *is_too_deep)
{
    *is_too_deep = false;
    for (int passed = 0; passed < MOST_PASSED_FRAMES; passed++) {
        if (is_mark(frame)) return (Mark *)frame;
        if (frame_type(frame) == STOP_FRAME) return NULL;
        if (frame_type(frame) == UNDERFLOW_FRAME) {
            frame = ((StgUnderflowFrame *)frame)->next_chunk->sp;
        } else {
            frame += stack_frame_sizeW((StgClosure *)frame);
        }
    }
    *is_too_deep = true;
    return NULL;
}

/* Returns an event that has a thread's top mark, from which the heights then go on. */
static Event event_at_top(Recorder *own, StgTSO *thread, StgWord8 kind)
{
    bool is_too_deep = false, has_ended = thread->what_next == ThreadKilled;
    Mark *mark = has_ended ? NULL : fun_first_mark(thread->stackobj->sp, &is_too_deep);
    own->height = mark ? mark->height : is_too_deep ? UNKNOWN_HEIGHT : 0;
    Event event = {.kind = kind, .height = own->height};
    if (mark) {
        event.site = mark->site;
        event.node = mark->node;
        event.flags = mark->state & ((1 << STATE_STEP_SHIFT) - 1);
    }
    return event;
}

static void trace(Recorder *own, Event event)
{
    own->records[own->written % RECORD_COUNT] = (Record){event, own->run.thread, ++fun_last_record};
    __asm__ volatile("" ::: "memory");
    own->written++;
    if (event.kind == EVENT_RAISE) own->due = own->written;
    if (own->written - own->reported >= RECORD_COUNT - 1) drain(own);
}

static void add(Recorder *own, Event event)
{
    *own->next = event;
    __asm__ volatile("" ::: "memory");
    own->next = own->next + 1 == own->end ? own->first : own->next + 1;
}

/* A run with no events leaves nothing behind, or the threads of an idle program would fill the ring. */
static void begin_run(Capability *capability, StgTSO *thread)
{
    if (registers_of(capability)->rCurrentTSO != thread) return;
    Recorder *own = recorder_of(capability);
    Event *last = before(own, own->next), event = event_at_top(own, thread, EVENT_RESUME);
    bool is_empty = last->kind == EVENT_RESUME;
    if (!is_empty && last->kind) fun_run_counts[own->run.thread % RUN_COUNTS]++;
    event.second = is_empty ? last->second : own->run.word;
    own->run = (Run){{thread->id, fun_run_counts[thread->id % RUN_COUNTS]}};
    event.first = own->run.word;
    if (is_empty) *last = event;
    else add(own, event);
    if (fun_is_tracing) trace(own, event);
}

void fun_note_pause(Capability *capability, StgTSO *thread)
{
    begin_run(capability, thread);
    drain_if_due(&fun_capabilities[number_of(capability)]);
}

/* This ends in a tail call, since the debugger knows the frames beneath Haskell's. */
StgRegTable *__wrap_StgRun(StgFunPtr code, StgRegTable *registers)
{
    begin_run(capability_of(registers), registers->rCurrentTSO);
    return __real_StgRun(code, registers);
}

/* A safe foreign call has returned, perhaps to another capability. */
StgRegTable *__wrap_resumeThread(void *task)
{
    StgRegTable *registers = __real_resumeThread(task);
    begin_run(capability_of(registers), registers->rCurrentTSO);
    return registers;
}

/* A thread that has finished is not paused. */
void __wrap_awakenBlockedExceptionQueue(Capability *capability, StgTSO *thread)
{
    drain_if_due(&fun_capabilities[number_of(capability)]);
    __real_awakenBlockedExceptionQueue(capability, thread);
}

/* This also runs if the program calls `exit` by itself. */
__attribute__((destructor)) static void drain_all(void)
{
    for (uint32_t number = 0; fun_is_tracing && number < n_capabilities; number++) {
        drain_if_due(&fun_capabilities[number]);
    }
}

/* A handle on a terminal, a file or an inherited pipe calls this before it reads or writes. */
int __wrap_fdReady(int descriptor, bool is_write, int64_t milliseconds, bool is_socket)
{
    drain_all();
    return __real_fdReady(descriptor, is_write, milliseconds, is_socket);
}

/* An uncaught exception and Debug.Trace print through these, and not through a handle. */
static RtsMsgFunction *write_error;
static __typeof__(debugMsgFn) write_debug;
typedef __typeof__(debugMsgFn("", *(va_list *)NULL)) Written; /* It is void in GHC 9.0. */

static void before_error(const char *format, va_list arguments)
{
    drain_all();
    write_error(format, arguments);
}

static Written before_debug(const char *format, va_list arguments)
{
    drain_all();
    return write_debug(format, arguments);
}

void fun_start_history(void)
{
    const char *length = getenv("FUN_GDB_HISTORY_LENGTH");
    if (length && atol(length) > 0) fun_history_length = atol(length);
    write_error = errorMsgFn;
    write_debug = debugMsgFn;
    errorMsgFn = before_error;
    debugMsgFn = before_debug;
    fun_at_start();
}

StgWord __wrap_raiseExceptionHelper(StgRegTable *registers, StgTSO *thread, StgClosure *exception)
{
    StgWord found = __real_raiseExceptionHelper(registers, thread, exception);
    Recorder *own = recorder_of(capability_of(registers));
    Event event = event_at_top(own, thread, EVENT_RAISE);
    event.second = (StgWord)exception;
    add(own, event);
    if (fun_is_tracing) trace(own, event);
    return found;
}

#define CUTS_STACK(type, name)                                                  \
    type __wrap_##name(Capability *capability, StgTSO *thread)                  \
    {                                                                           \
        type result = __real_##name(capability, thread);                        \
        begin_run(capability, thread);                                          \
        return result;                                                          \
    }

CUTS_STACK(StgWord, findRetryFrameHelper)
CUTS_STACK(StgWord, findAtomicallyFrameHelper)
CUTS_STACK(int, maybePerformBlockedException)

void __wrap_throwToSingleThreaded(Capability *capability, StgTSO *thread, StgClosure *exception)
{
    __real_throwToSingleThreaded(capability, thread, exception);
    begin_run(capability, thread);
}

#if __GLASGOW_HASKELL__ >= 906
StgClosure *__real_captureContinuationAndAbort(Capability *capability, StgTSO *thread, void *tag);

StgClosure *__wrap_captureContinuationAndAbort(Capability *capability, StgTSO *thread, void *tag)
{
    StgClosure *continuation = __real_captureContinuationAndAbort(capability, thread, tag);
    begin_run(capability, thread);
    return continuation;
}
#endif

/* An interrupted thunk is about to put its frames back, on a stack of another height. Two threads
   may do so at once, and then the heights are right for only one, which harms nothing else. */
void fun_resume_marks(Capability *capability, StgAP_STACK *thunk)
{
    extern const StgInfoTable stg_fun_interrupted_info, __real_stg_AP_STACK_info;
    Recorder *own = &fun_capabilities[number_of(capability)];
    StgPtr first = (StgPtr)thunk->payload, end = first + thunk->size;
    for (StgPtr frame = first; frame < end; frame += stack_frame_sizeW((StgClosure *)frame)) {
        own->height += is_mark(frame);
    }
    StgWord32 height = own->height;
    for (StgPtr frame = first; frame < end; frame += stack_frame_sizeW((StgClosure *)frame)) {
        if (is_mark(frame)) ((Mark *)frame)->height = height--;
    }
    __sync_bool_compare_and_swap(&thunk->header.info, &stg_fun_interrupted_info,
                                 &__real_stg_AP_STACK_info);
}

/* Returns whether a mark's result is a NaN, and nothing that the mark waited for gave one. */
StgWord fun_is_new_nan(Mark *mark, StgClosure *result)
{
    StgClosure *box = UNTAG_CLOSURE(result);
    bool is_double = box->header.info == fun_nan_tables[0], is_too_deep;
    if (!is_double && box->header.info != fun_nan_tables[1]) return false;
    if (!isnan(is_double ? PK_DBL((StgPtr)box->payload) : PK_FLT((StgPtr)box->payload))) return false;
    Mark *waiting = fun_first_mark((StgPtr)(mark + 1), &is_too_deep);
    if (waiting) waiting->state |= STATE_GOT_NAN;
    return !(mark->state & STATE_GOT_NAN);
}
