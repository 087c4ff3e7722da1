(* Everything is inlined into the top level, so each raise becomes a jump to its handler. *)
fun hash name =
  CharVector.foldl (* @hash *)
    (fn (c, h) => h * 31 + Char.ord c) (* @step *)
    7 name

fun slot name = hash name mod 1021 (* @slot *)

fun grow (n : IntInf.int) = n * 1000000000 * 1000000000 * 1000

val count = length (CommandLine.arguments ())
val digits = size (IntInf.toString (grow (IntInf.fromInt (count + 1))))
val () = print ("big " ^ Int.toString digits ^ " digits\n")
val letter = String.sub ("a", count * 5)
val () = print (Int.toString (slot (str letter ^ "n extraordinarily long name")) ^ "\n")
