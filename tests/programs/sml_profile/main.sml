(* Spends 70% of its time in `heavy` and 30% in `light`, for as many rounds as its argument says. *)
fun spin (0, acc) = acc
  | spin (n, acc) = spin (n - 1, (acc * 31 + n) mod 1000003)

fun heavy seed = spin (70000, seed) + 1 (* @heavy *)

fun light seed = spin (30000, seed) + 2

fun rounds (0, seed) = seed
  | rounds (n, seed) = rounds (n - 1, light (heavy seed))

fun hoard (0, kept) = length kept
  | hoard (n, kept) = (MLton.GC.collect (); hoard (n - 1, List.tabulate (50000, fn i => i + n)))

val result =
  case CommandLine.arguments () of
    ["collect", n] => hoard (valOf (Int.fromString n), [])
  | words => rounds (valOf (Int.fromString (hd words)), 1)

val () = print (Int.toString result ^ "\n")
