(* Holds a tree and a list, prints the collector's count of live bytes, and waits. *)
datatype tree = Leaf | Node of tree * string * tree

fun grow 0 = Leaf
  | grow n = Node (grow (n - 1), Int.toString n, grow (n - 1))

fun weigh Leaf = 0
  | weigh (Node (left, text, right)) = weigh left + size text + weigh right

fun serve (tree, pairs) =
  (MLton.GC.collect ();
   print (IntInf.toString (MLton.GC.Statistics.lastBytesLive ()) ^ "\n");
   ignore (TextIO.inputLine TextIO.stdIn);
   weigh tree + foldl (fn ((a, b), sum) => (a + b + sum) mod 7) 0 pairs)

val depth = 17 + length (CommandLine.arguments ())
val () = print (Int.toString (serve (grow depth, List.tabulate (50000, fn n => (n, n + depth)))))
