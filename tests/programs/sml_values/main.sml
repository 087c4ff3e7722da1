(* Every value depends on the arguments and is used after the pause, so it is live during it. *)
val pause = _import "pause_here" public : int -> int;
val one = 1 + length (CommandLine.arguments ())

datatype tree = Leaf | Node of tree * string * tree

fun labels Leaf = ""
  | labels (Node (left, label, right)) = labels left ^ label ^ labels right

fun grow 0 = Leaf
  | grow n = Node (grow (n - 1), Int.toString n, grow (n - 1))

fun spell n = (* @spell *)
  case n of
    0 => "zero"
  | 1 => (print "1"; "one") (* @one *)
  | 2 => (print "2"; "two")
  | 3 => (print "3"; "three")
  | 4 => (print "4"; "four")
  | 5 => (print "5"; "five")
  | 6 => (print "6"; "six")
  | 7 => (print "7"; "seven")
  | 8 => (print "8"; "eight")
  | 9 => (print "9"; "nine")
  | _ => "many"

fun wait 0 = pause 0
  | wait n = 1 + wait (n - 1)

fun total [] = 0 (* @total *)
  | total (n :: rest) = n + total rest

fun hold () =
  let
    val text = spell one ^ "\t\"quoted\""
    val numbers = List.tabulate (3 + one, fn n => n - one)
    val words = List.tabulate (1 + one, fn n => Int.toString n)
    val pairs = List.tabulate (1 + one, fn n => (n, real n + 0.5))
    val squares = Vector.tabulate (2 + one, fn n => n * n)
    val cells = Array.array (1 + one, text)
    val counters = List.tabulate (1 + one, fn n => ref (Int.toString (n + 7)))
    val big = IntInf.pow (~7, 40 + one)
    val tree = grow (1 + one)
  in
    ignore (wait one);
    app (fn counter => counter := !counter ^ "!") (counters @ counters);
    Array.update (cells, one, "changed");
    app print [text, Int.toString (total numbers), concat words, IntInf.toString big, labels tree];
    app (fn (n, x) => print (Int.toString n ^ Real.toString x)) pairs;
    Vector.app (print o Int.toString) squares;
    Array.app print cells;
    app (print o !) counters
  end

val () = hold ()
