(* Each argument leads into another part of the runtime. Values depend on `one`, which the compiler
   cannot know, and are used after the pause, so that they are live during it. *)
val pause = _import "pause_here" public : int -> int;
val one = length (CommandLine.arguments ())

fun descend (0, bottom) = bottom ()
  | descend (depth, bottom) = 1 + descend (depth - 1, bottom) (* @deeper *)

fun objects bottom =
  let
    val kept = ref (Int.toString one)
    val weak = List.tabulate (1 + one, fn n => MLton.Weak.new (if n = 0 then kept else ref "lost"))
    val numbers = Array.tabulate (1 + one, fn n => n - one)
    val reals = Array.tabulate (1 + one, fn n => Real32.fromInt (n + one))
    val pairs = Vector.tabulate (1 + one, fn n => (Word8.fromInt n, Word8.fromInt (n + one)))
    val huge = IntInf.~ (IntInf.pow (2, 20000 * one))
  in
    MLton.GC.collect ();
    ignore (descend (one, bottom));
    kept := !kept ^ "!";
    app (fn each => Option.app (print o !) (MLton.Weak.get each)) weak;
    Array.app (print o Int.toString) numbers;
    Array.app (print o Real32.toString) reals;
    Vector.app (fn (a, b) => print (Word8.toString a ^ Word8.toString b)) pairs;
    print (Int.toString (size (IntInf.toString huge)))
  end

datatype tree = Leaf | Node of tree * string * tree

fun grow 0 = Leaf
  | grow n = Node (grow (n - 1), Int.toString n, Leaf)

fun labels Leaf = ""
  | labels (Node (left, label, right)) = labels left ^ label ^ labels right

(* Runs an action under frames that hold a tree. `shareAll` compacts the heap. *)
fun holding (depth, action) =
  let
    val tree = grow (2 + one)
    fun bottom () = (MLton.shareAll (); pause 0; action tree; pause 1)
  in
    descend (depth, bottom) + size (labels tree)
  end

(* A little garbage lies beneath the stack, so compaction slides the stack over its old place. *)
fun compact () =
  let
    val garbage = ref (Array.array (10 * one, 0))
    fun drop _ = (garbage := Array.array (one, Array.sub (!garbage, one)); MLton.shareAll ())
  in
    holding (1000, drop) + Array.sub (!garbage, 0)
  end

fun handler () = ignore (descend (2, fn () => pause 0)) (* @handler *)

fun signalled () =
  let
    open MLton.Signal
    val self = Posix.Process.K_PROC (Posix.ProcEnv.getpid ())
  in
    setHandler (Posix.Signal.usr1, Handler.simple handler);
    descend (3, fn () => (Posix.Process.kill (self, Posix.Signal.usr1); size (labels (grow 9))))
  end

fun wait () = (print "waiting\n"; size (TextIO.inputAll TextIO.stdIn))

val _ =
  case CommandLine.arguments () of
    ["objects"] => (objects (fn () => pause 0); 0)
  | ["wait"] => (objects (fn () => descend (20, wait)); 0)
  | ["compact"] => compact ()
  | ["size"] => holding (1, fn tree => print (IntInf.toString (MLton.size tree)))
  | ["sizeAll"] => holding (1, fn _ => print (IntInf.toString (MLton.sizeAll ())))
  | ["share"] => holding (1, MLton.share)
  | _ => signalled ()
