/* Keeps nodes from holding on to anything that the program has let go of.

   While its generation is collected, a node has an info table under which its values are no pointers.
   When all that is alive is known, each value is brought up to date, or replaced by a placeholder.
   So leaks, weak pointers and deadlocks are as without probes. A node is made with that weak table,
   and gets a strong one as it leaves the youngest generation.

   The linker's --wrap calls these hooks in place of the runtime's own functions. */

#include "probes.h"

/* The threaded collector keeps its state in this register, and expects it back after a hook. */
#if defined(REG_Base) && !defined(__clang__)
#define IN_REGISTER(name) REG(name)
register void *collector_state IN_REGISTER(REG_Base);
#endif

/* From the runtime's private headers. */
typedef void (*evac_fn)(void *state, StgClosure **root);
extern bool major_gc;
extern uint32_t static_flag;
StgClosure *isAlive(StgClosure *object);
void evacuate(StgClosure **pointer);
void __real_collectFreshWeakPtrs(void);
bool __real_traverseWeakPtrList(StgWeak **dead, StgTSO **resurrected);
void __real_compact(StgClosure *statics, StgWeak **dead, StgTSO **resurrected);
void __real_markCAFs(evac_fn visit, void *state);
void __real_initScheduler(void);
#if !defined(HEAP_ALLOCED)
extern struct { StgWord begin, end; } mblock_address_space;
#endif

extern const StgWord fun_mutable_lists_offset;
extern StgClosure stg_fun_collected_closure, stg_fun_untracked_closure;
#define COLLECTED (&stg_fun_collected_closure)
#define UNTRACKED (&stg_fun_untracked_closure)

#define TABLES(array, name)                                                              \
    extern const StgInfoTable name##1_info, name##2_info, name##3_info, name##4_info;    \
    static const StgInfoTable *const array[MAX_NODE_VALUES + 1] = {                      \
        NULL, &name##1_info, &name##2_info, &name##3_info, &name##4_info}
TABLES(strong_tables, stg_fun_node);
TABLES(weak_tables, stg_fun_weak_node);
TABLES(linked_tables, stg_fun_linked_node);

/* A dead value stays for the debugger to show if it takes no more words than this. A minor collection
   is more generous to the newest nodes, since the next major one will decide again. */
enum { SMALL_WORDS = 96, RECENT_WORDS = 4096, RECENT_WORDS_IN_ALL = 16384 };
/* The same for a value that only the history has. The totals are for each event that it can hold. */
enum { TINY_WORDS = 4, PAST_WORDS = 256, PAST_WORDS_IN_MINOR = 2, PAST_WORDS_IN_MAJOR = 32 };
static struct Allowance {
    StgInt left;           /* The words that all values together may still take. */
    StgInt within, beyond; /* The limit on one value, before and after those are used up. */
} allowance;

/* Every node is on one of these lists: by capability until its first collection, and then by age.
   Most new nodes die, so their list is made quick to walk: a link is the address of the next link,
   plus the number of values before that. */
static Node *aging, *old;

StgWord fun_is_nonmoving;
static bool has_swept, is_compacting;

static Node **link_of(Node *node)
{
    return (Node **)&node->words[value_count(node)];
}

/* Returns the node of a link in a capability's list, and moves that link on. */
static inline Node *take_new(StgWord *link)
{
    StgWord count = *link % sizeof(StgWord);
    StgPtr field = (StgPtr)(*link - count);
    __builtin_prefetch(field - 128);
    *link = *field;
    return (Node *)(field - count - sizeofW(Node));
}

static void set_tables(Node *list, const StgInfoTable *const tables[])
{
    for (Node *node = list; node; node = *link_of(node)) {
        node->header.info = tables[value_count(node)];
    }
}

static bool is_constructor(const StgInfoTable *table)
{
    return table->type >= CONSTR && table->type <= CONSTR_NOCAF;
}

/* Follows the indirections that the collector has not copied. */
static StgClosure *resolved(StgClosure *value)
{
    for (;;) {
        StgClosure *object = UNTAG_CLOSURE(value);
        if (IS_FORWARDING_PTR(object->header.info)) return value;
        StgWord type = get_itbl(object)->type;
        if (type != IND && type != IND_STATIC && type != BLACKHOLE) return value;
        StgClosure *target = ((StgInd *)object)->indirectee;
        if (type == BLACKHOLE && !GET_CLOSURE_TAG(target)) {
            /* The target may be the thread that is evaluating the thunk, or a queue of others. */
            const StgInfoTable *info = target->header.info;
            if (IS_FORWARDING_PTR(info)) info = ((StgClosure *)UN_FORWARDING_PTR(info))->header.info;
            StgWord owner = INFO_PTR_TO_STRUCT(info)->type;
            if (owner == TSO || owner == BLOCKING_QUEUE || owner == IND) return value;
        }
        value = target;
    }
}

/* A static object is in the program's file, and has no block. */
static bool is_static(const StgClosure *object)
{
    StgWord address = (StgWord)object;
    return address < mblock_address_space.begin || address >= mblock_address_space.end;
}

/* Whether this collection has reached a static object, or it leads to nothing on the heap. */
static bool is_static_alive(StgClosure *object)
{
    const StgInfoTable *table = get_itbl(object);
    switch (table->type) {
    case CONSTR_0_1:
    case CONSTR_0_2:
    case CONSTR_NOCAF:
        return true;
    case FUN_STATIC:
        if (!table->srt && !table->layout.payload.ptrs) return true;
        break;
    case THUNK_STATIC:
        if (!table->srt) return true;
        break;
    }
    StgWord flag = (StgWord)*STATIC_LINK(table, object) & 3; /* See rts/sm/Storage.h. */
    return flag == static_flag || flag == 3;
}

/* Returns where an object is after this collection; NULL if it is dead. */
static StgClosure *survivor(StgClosure *value)
{
    StgClosure *object = UNTAG_CLOSURE(value);
    if (is_static(object)) return !major_gc || is_static_alive(object) ? value : NULL;
    return isAlive(value);
}

/* Whether the dead part of a value fits in `words`, and is safe to keep. */
static bool is_small(StgClosure *value, StgInt *words)
{
    if (survivor(value)) return true;
    StgClosure *object = UNTAG_CLOSURE(value);
    if (is_static(object)) return false;
    if (Bdescr((StgPtr)object)->flags & (BF_LARGE | BF_PINNED | BF_COMPACT)) return false;
    StgClosure *target = resolved(value);
    if (target != value) {
        StgClosure *next = ((StgInd *)object)->indirectee;
        return --*words >= 0 && is_small(next, words);
    }
    const StgInfoTable *table = get_itbl(object);
    if (table->type == ARR_WORDS) return (*words -= arr_words_sizeW((StgArrBytes *)object)) >= 0;
    StgClosure **fields = object->payload;
    if (!is_constructor(table)) {
        /* Code can refer to top-level thunks, which a major collection must be free to drop. */
        if (major_gc || table->type < FUN || table->type > THUNK_0_2) return false;
        if (table->type >= THUNK) fields = ((StgThunk *)object)->payload;
    }
    if ((*words -= sizeW_fromITBL(table)) < 0) return false;
    for (StgWord field = 0; field < table->layout.payload.ptrs; field++) {
        if (!is_small(fields[field], words)) return false;
    }
    return true;
}

/* Weak pointers and unreachable threads are settled by now, so to save a value changes neither. */
static StgClosure *settled(StgClosure *value)
{
    value = resolved(value);
    StgClosure *moved = survivor(value);
    if (moved) return moved;
    StgClosure *object = UNTAG_CLOSURE(value);
    if (!is_static(object) && Bdescr((StgPtr)object)->flags & BF_COMPACT) return UNTRACKED;
    StgInt limit = allowance.left > 0 ? allowance.within : allowance.beyond, words = limit;
    bool is_kept = is_small(value, &words);
    allowance.left -= limit - words;
    if (!is_kept) return COLLECTED;
    evacuate(&value);
    return value;
}

/* As recordMutableCap in rts/Capability.h, but the collector already holds the allocator's lock. */
static void remember(Node *node, uint32_t generation)
{
    char *capability = (char *)rts_unsafeGetMyCapability();
    bdescr **list = *(bdescr ***)(capability + fun_mutable_lists_offset) + generation;
    if ((*list)->free >= (*list)->start + BLOCK_SIZE_W) {
        bdescr *block = allocBlock();
        block->link = *list;
        block->free = block->start;
        *list = block;
    }
    *(*list)->free++ = (StgWord)node;
}

static void settle(Node *node)
{
    StgWord count = value_count(node);
    uint32_t generation = Bdescr((StgPtr)node)->gen_no;
    bool has_younger = false;
    for (StgWord number = 0; number < count; number++) {
        node->words[number] = settled(node->words[number]);
        StgClosure *object = UNTAG_CLOSURE(node->words[number]);
        has_younger |= !is_static(object) && Bdescr((StgPtr)object)->gen_no < generation;
    }
    /* After a major collection, compaction may yet move the values. */
    if (generation || major_gc) node->header.info = strong_tables[count];
    if (has_younger) remember(node, generation);
}

/* Settles a node that has survived, and puts it on the list for its age. */
static void keep(Node *node)
{
    if (node->header.info == weak_tables[value_count(node)]) settle(node);
    Node **list = Bdescr((StgPtr)node)->gen_no == oldest_gen->no ? &old : &aging;
    *link_of(node) = *list;
    *list = node;
}

static void sweep(Node *node)
{
    while (node) {
        Node *moved = (Node *)isAlive((StgClosure *)node);
        node = *link_of(moved ? moved : node);
        if (moved) keep(moved);
    }
}

static void sweep_new(StgWord link)
{
    while (link) {
        const StgInfoTable *info = take_new(&link)->header.info;
        if (IS_FORWARDING_PTR(info)) keep((Node *)UN_FORWARDING_PTR(info));
    }
}

static StgClosure *forwarded(StgClosure *object)
{
    const StgInfoTable *info = object->header.info;
    return IS_FORWARDING_PTR(info) ? (StgClosure *)UN_FORWARDING_PTR(info) : NULL;
}

/* Keeps a node that only the history may have, with the nodes around it. */
static void revive(Node **link)
{
    for (; *link && !is_static((StgClosure *)*link); link = (Node **)&(*link)->outer) {
        Node *moved = (Node *)forwarded((StgClosure *)*link);
        if (moved || (moved = (Node *)isAlive((StgClosure *)*link))) {
            *link = moved;
            return;
        }
        (*link)->header.info = weak_tables[value_count(*link)];
        evacuate((StgClosure **)link);
        keep(*link);
    }
}

static bool is_move(const Event *event)
{
    return (event->kind & ~EVENT_IS_FIRST_RUN) == EVENT_MOVE;
}

/* Returns whether an event has a result or an exception that is surely a pointer. One that only
   may be cannot be followed, and so is given up. */
static bool has_value(Event *event)
{
    if (event->kind != EVENT_EXIT) return event->kind == EVENT_RAISE;
    StgWord8 flags = ((const StgWord8 *)(event->site & ~(StgWord)STAGE_MASK))[SITE_RESULTS_AT];
    if ((event->site & STAGE_MASK) == STAGE_BUILT) return flags & SITE_GIVES_POINTER;
    if (!(flags & SITE_RUNS_TO_POINTER)) event->second = (StgWord)COLLECTED;
    return flags & SITE_RUNS_TO_POINTER;
}

static bool is_young(void *pointer)
{
    return pointer && !is_static(pointer) && Bdescr(pointer)->gen_no != oldest_gen->no;
}

/* Settles the events, the newest first, as far back as this collection may have moved anything. */
static void keep_history(Recorder *own)
{
    if (!own->first) return;
    StgInt length = own->end - own->first;
    StgInt words = length * (major_gc ? PAST_WORDS_IN_MAJOR : PAST_WORDS_IN_MINOR);
    allowance = (struct Allowance){words, PAST_WORDS, TINY_WORDS};
    Event *event = before(own, own->next), *first_old = event;
    for (; length-- && event->kind && (major_gc || !event->is_old); event = before(own, event)) {
        void *second = NULL;
        revive(&event->node);
        if (is_move(event)) {
            revive((Node **)&event->second);
            second = (void *)event->second;
        } else if (has_value(event)) {
            second = settled((StgClosure *)event->second);
            event->second = (StgWord)second;
        }
        event->is_old = false;
        if (is_young(event->node) || is_young(second)) first_old = length ? before(own, event) : NULL;
    }
    if (first_old) first_old->is_old = true;
}

/* Gives the events to a collector that needs them as roots. */
static void visit_history(Recorder *own, evac_fn visit, void *state)
{
    for (Event *event = own->first; event != own->end; event++) {
        if (event->node) visit(state, (StgClosure **)&event->node);
        if (is_move(event)) {
            visit(state, (StgClosure **)&event->second);
        } else if (has_value(event)) {
            if (fun_is_nonmoving) event->second = (StgWord)UNTRACKED;
            else visit(state, (StgClosure **)&event->second);
        }
    }
}

/* The non-moving collector marks while the program runs, and never says what has died. So under it
   a node keeps only boxed numbers and the like past its first collection. */
static void untrack(StgWord link)
{
    while (link) {
        Node *node = take_new(&link);
        for (StgWord number = 0; number < value_count(node); number++) {
            StgClosure *value = resolved(node->words[number]);
            const StgInfoTable *table = get_itbl(UNTAG_CLOSURE(value));
            bool is_plain = is_constructor(table) && !table->layout.payload.ptrs;
            node->words[number] = is_plain ? value : UNTRACKED;
        }
        node->header.info = strong_tables[value_count(node)];
    }
}

/* A collection calls this before it copies anything. */
void __wrap_collectFreshWeakPtrs(void)
{
    has_swept = fun_is_nonmoving;
    if (fun_is_nonmoving) {
        for (uint32_t number = 0; number < n_capabilities; number++) {
            untrack(fun_capabilities[number].newest);
            fun_capabilities[number].newest = 0;
        }
    } else if (major_gc) {
        set_tables(aging, weak_tables);
        set_tables(old, weak_tables);
    }
    __real_collectFreshWeakPtrs();
}

/* A collection scavenges, and calls this, for as long as it returns true. */
bool __wrap_traverseWeakPtrList(StgWeak **dead, StgTSO **resurrected)
{
    if (__real_traverseWeakPtrList(dead, resurrected)) return true;
    if (has_swept) return false;
    has_swept = true;
    allowance = (struct Allowance){major_gc ? 0 : RECENT_WORDS_IN_ALL, RECENT_WORDS, SMALL_WORDS};
    Node *was_aging = aging, *was_old = major_gc ? old : NULL;
    aging = NULL;
    if (major_gc) old = NULL;
    for (uint32_t number = 0; number < n_capabilities; number++) {
        sweep_new(fun_capabilities[number].newest);
        fun_capabilities[number].newest = 0;
    }
    sweep(was_aging);
    sweep(was_old);
    for (uint32_t number = 0; number < n_capabilities; number++) {
        keep_history(&fun_capabilities[number]);
    }
    return true;
}

/* Every collector gets some of its roots from this, and so does compaction. */
void __wrap_markCAFs(evac_fn visit, void *state)
{
    __real_markCAFs(visit, state);
    if (is_compacting) visit(state, (StgClosure **)&old);
    if (!is_compacting && !fun_is_nonmoving) return;
    for (uint32_t number = 0; number < n_capabilities; number++) {
        visit_history(&fun_capabilities[number], visit, state);
    }
}

/* Compaction moves the old nodes once more. It updates their links if those count as pointers. */
void __wrap_compact(StgClosure *statics, StgWeak **dead, StgTSO **resurrected)
{
    Node *const end = (Node *)COLLECTED;
    Node **link = &old;
    for (; *link; link = link_of(*link)) {
        (*link)->header.info = linked_tables[value_count(*link)];
    }
    *link = end;
    is_compacting = true;
    __real_compact(statics, dead, resurrected);
    is_compacting = false;
    for (link = &old; *link != end; link = link_of(*link)) {
        (*link)->header.info = strong_tables[value_count(*link)];
    }
    *link = NULL;
}

/* The runtime has read its options, and has yet to make a thread. */
void __wrap_initScheduler(void)
{
    GC_FLAGS *flags = &RtsFlags.GcFlags;
    fun_is_nonmoving = flags->useNonmoving;
    /* Parallel workers may copy a constructor twice, and the node's copy would then seem dead. */
    RtsFlags.ParFlags.parGcEnabled = false;
    /* Marks take room. Without more, a small thread would need a second chunk, of 32 kB, and a
       program that sets a limit could overflow it. */
    enum { GROWTH = 3, USUAL_FIRST_WORDS = 128, LARGE_LIMIT_WORDS = 1 << 27 };
    enum { OLD_NURSERY_BLOCKS = 256 };
    if (flags->initialStkSize <= USUAL_FIRST_WORDS) flags->initialStkSize *= GROWTH;
    if (flags->maxStkSize < LARGE_LIMIT_WORDS) flags->maxStkSize *= 2 * GROWTH;
    /* Each collection has the history to settle, and GHC 9.0's default would make too many. */
    bool is_usual = flags->minAllocAreaSize == OLD_NURSERY_BLOCKS && !flags->maxHeapSize;
    if (__GLASGOW_HASKELL__ < 902 && is_usual) flags->minAllocAreaSize *= 4;
    fun_start_history();
    __real_initScheduler();
}
