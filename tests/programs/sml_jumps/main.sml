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

fun pick (text, at) = Char.ord (String.sub (text, at)) + 1 (* @pick *)
fun share (text, among) = size text div among + 1 (* @share *)
fun check text = if size text < 4 then raise Fail "too short" else size text (* @check *)

fun measure (t, n) = 1 + (case t of "index" => pick (t, n + 5) | "zero" => share (t, n) | _ => check t) (* @measure *)

fun attempt among =
  (print (Int.toString (100 div among) ^ "\n"); among)
  handle e => (print ("caught " ^ exnName e ^ "\n"); 0)

val () =
  case CommandLine.arguments () of
    ["caught"] =>
      (List.app (fn n => ignore (attempt (n - count))) [2, 1, 1, 3]; OS.Process.exit OS.Process.success)
  | [text] => print (Int.toString (measure (text, count - 1)))
  | _ => ()

val letter = String.sub ("a", count * 5)
val () = print (Int.toString (slot (str letter ^ "n extraordinarily long name")) ^ "\n")
