/* The layouts that the probes, the collector's hooks and the debugger share. Cmm reads this file
   too, so it holds only macros. haskell/rts/marks.py and events.py have the debugger's copy. */

/* A site's address is that of its stub. The four bytes before it hold the length of its chain of
   nodes, which only the debugger reads, and two bytes of flags. */
#define SITE_FLAGS_AT      (-1)
#define SITE_IS_STEP       1   /* A step may end here. */
#define SITE_STARTS_CALL   2   /* The node that it makes gets a new call number. */
#define SITE_IS_ENTRY      4   /* Its mark never replaces another. */
#define SITE_IS_KEPT       8   /* Its mark is not replaced before its action has run. */
#define SITE_MAY_ACT       16  /* Its value is an action if something waits to apply it. */
#define SITE_TAKES_POINTER 32  /* Its value is an action that takes an argument. */
#define SITE_TAKES_WORLD   64  /* Its value is an action like those of IO. */
#define SITE_ACTS          (SITE_MAY_ACT | SITE_TAKES_POINTER | SITE_TAKES_WORLD)

#define SITE_RESULTS_AT       (-2)
#define SITE_IS_TRACED        1   /* The debugger sets this: its calls go into the trace. */
#define SITE_IS_URGENT        2   /* And this: the debugger must see them at once. */
#define SITE_GIVES_POINTER    4   /* Its value is one pointer. */
#define SITE_RUNS_TO_POINTER  8   /* So is whatever its action returns. */
#define SITE_RUNS_TO_UNKNOWN  16  /* Its type does not say what its action returns. */

/* A mark is a stack frame of four words: its return address, a site, a state and a node. The low
   bits of the site say how far an action has got. */
#define MARK_BYTES    32
#define STAGE_MASK    3
#define STAGE_BUILT   0
#define STAGE_APPLIED 1
#define STAGE_RUNNING 2

#define STATE_BENEATH      15    /* The number of marks that lie directly beneath this one. */
#define STATE_HAS_GAP      16    /* Marks of later tail calls were dropped from above this one. */
#define STATE_IS_FRESH     32    /* In a wrapper: it has yet to run. */
#define STATE_IS_COPY      64    /* See stg_fun_at_return. */
#define STATE_HAS_DROPPED  128   /* Marks were dropped to make room for this one. */
#define STATE_IS_TRACED    256
#define STATE_IS_URGENT    512
#define STATE_HAS_EXITED   1024  /* Its exit is in the history, though it is still on the stack. */
#define STATE_GOT_NAN      2048  /* Something that it waited for gave a NaN. */
#define STATE_TRACE_SHIFT  8     /* From a site's two flags for a trace, to these. */
#define STATE_STEP_SHIFT   12    /* Here: the number of the step that waits for the mark's exit. */
#define STATE_HEIGHT_SHIFT 32    /* Here: a number that is higher than in all the marks beneath. */

/* A node is a heap object: its header, the enclosing node, its values, a link and a call number. */
#define MAX_NODE_VALUES 4

/* An event of the history has a mark's site and node at the offsets that they have in the mark, so
   that gdb can read its variables as it does a frame's. A move has the old pair a word earlier. */
#define EVENT_BYTES   40
#define EVENT_FIRST   0
#define EVENT_SITE    8
#define EVENT_SECOND  16
#define EVENT_NODE    24
#define EVENT_STATE   32
#define EVENT_KIND    34  /* This byte and the next are in place of the number of a step. */
#define EVENT_IS_OLD  35  /* Neither this event nor an earlier one points to anything young. */
/* The kinds, and what each has as its first and second word. Zero is no event. */
#define EVENT_PUSH    1
#define EVENT_MOVE    2   /* The site and the node of the mark that was replaced. */
#define EVENT_EXIT    3   /* Second: the result. */
#define EVENT_WRAP    4   /* The mark has exited with an action, which will set it again. */
#define EVENT_RAISE   5   /* Second: the exception. The mark is the first that is left, if any. */
#define EVENT_RESUME  6   /* The run that starts, and the one before. The mark is the top one. */
#define EVENT_IS_FIRST_RUN 8  /* Added to a push or a move: it belongs to the stop before a wrap. */
#define UNKNOWN_HEIGHT 1073741824  /* The top mark was too deep to look for. */

/* A record of a trace is an event, a thread's id in four bytes, and a serial number in four. */
#define RECORD_BYTES 48
#define RECORD_COUNT 4096

/* Each capability has a `Recorder` of probes.h. */
#define CAPABILITY_BITS  12
#define CAPABILITY_BYTES 128
#define OWN_NEWEST    0
#define OWN_LAST_CALL 8
#define OWN_NEXT      16
#define OWN_FIRST     24
#define OWN_END       32
#define OWN_HEIGHT    40
#define OWN_RUN       48
#define OWN_REGISTERS 56
#define OWN_RECORDS   64
#define OWN_WRITTEN   72
#define OWN_DUE       80
#define OWN_REPORTED  88
#define OWN_RESUME    96

/* The runs of each thread are counted in a table of this size, by the thread's id. */
#define RUN_COUNTS 16384
