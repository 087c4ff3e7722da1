/* The layouts that the probes, the collector's hooks and the debugger share. Cmm reads this file
   too, so it holds only macros. haskell/rts/marks.py has the debugger's copy. */

/* A site's address is that of its stub. The four bytes before it hold the length of its chain of
   nodes, which only the debugger reads, and these flags. */
#define SITE_FLAGS_AT      (-1)
#define SITE_IS_STEP       1   /* A step may end here. */
#define SITE_STARTS_CALL   2   /* The node that it makes gets a new call number. */
#define SITE_IS_ENTRY      4   /* Its mark never replaces another. */
#define SITE_IS_KEPT       8   /* Its mark is not replaced before its action has run. */
#define SITE_MAY_ACT       16  /* Its value is an action if something waits to apply it. */
#define SITE_TAKES_POINTER 32  /* Its value is an action that takes an argument. */
#define SITE_TAKES_WORLD   64  /* Its value is an action like those of IO. */
#define SITE_ACTS          (SITE_MAY_ACT | SITE_TAKES_POINTER | SITE_TAKES_WORLD)

/* A mark is a stack frame of four words: its return address, a site, a state and a node. The low
   bits of the site say how far an action has got. */
#define MARK_BYTES    32
#define STAGE_MASK    3
#define STAGE_BUILT   0
#define STAGE_APPLIED 1
#define STAGE_RUNNING 2

#define STATE_BENEATH    15  /* The number of marks that lie directly beneath this one. */
#define STATE_HAS_GAP    16  /* Marks of later tail calls were dropped from above this one. */
#define STATE_IS_FRESH   32  /* In a wrapper: it has yet to run. */
#define STATE_IS_COPY    64  /* See stg_fun_at_return. */
#define STATE_STEP_SHIFT 8   /* Above this: the number of the step that waits for the mark's exit. */

/* A node is a heap object: its header, the enclosing node, its values, a link and a call number. */
#define MAX_NODE_VALUES 4

/* Each capability has a cache line, with the link to its newest node and its last call number. */
#define CAPABILITY_BITS  12
#define CAPABILITY_BYTES 64
