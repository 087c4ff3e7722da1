(* Spends 70% of its time in `heavy` and 30% in `light`, for as many rounds as its argument says. *)
fun spin (0, acc) = acc
  | spin (n, acc) = spin (n - 1, (acc * 31 + n) mod 1000003)

fun heavy seed = spin (70000, seed) + 1 (* @heavy *)

fun light seed = spin (30000, seed) + 2

fun rounds (0, seed) = seed
  | rounds (n, seed) = rounds (n - 1, light (heavy seed))

fun hoard (0, kept) = length kept
  | hoard (n, kept) = (MLton.GC.collect (); hoard (n - 1, List.tabulate (50000, fn i => i + n)))

(* Recursion keeps these from being inlined, so the stack changes every few microseconds. *)
fun a2 (0, seed) = spin (1400, seed) + 1
  | a2 (n, seed) = a2 (n - 1, seed) + 1
fun a1 (0, seed) = a2 (2, seed) + 1
  | a1 (n, seed) = a1 (n - 1, seed) + 1
fun b2 (0, seed) = spin (600, seed) + 2
  | b2 (n, seed) = b2 (n - 1, seed) + 2
fun b1 (0, seed) = b2 (3, seed) + 2
  | b1 (n, seed) = b1 (n - 1, seed) + 2

fun paths (0, seed) = seed
  | paths (n, seed) = paths (n - 1, b1 (1, a1 (2, seed)))

val result =
  case CommandLine.arguments () of
    ["collect", n] => hoard (valOf (Int.fromString n), [])
  | ["paths", n] => paths (valOf (Int.fromString n), 1)
  | words => rounds (valOf (Int.fromString (hd words)), 1)

val () = print (Int.toString result ^ "\n")
