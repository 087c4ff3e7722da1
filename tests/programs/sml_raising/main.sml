(* Raises several kinds of exception under a handler, which prints each one's name. *)
exception Late of int
exception Gone

structure Table = struct
  fun cell (row, column) = (* @cell *)
    String.substring (row, 0, column)

  fun width ([], _) = 0
    | width (row :: rest, column) =
        size (cell (row, column)) + width (rest, column) (* @width *)
end

fun book n =
  case n of
    0 => raise Late (n + length (CommandLine.arguments ())) (* @late *)
  | 1 => raise Gone (* @gone *)
  | 2 => raise Fail "no seats" (* @fail *)
  | 3 => Table.width (["a", "bcd"], n)
  | _ => 1 + book (n - 10) (* @deeper *)

fun attempt n =
  print (Int.toString (book n) ^ "\n")
  handle e => print ("caught " ^ exnName e ^ "\n")

val () = List.app attempt [20, 21, 22, 23]

val () =
  case CommandLine.arguments () of
    ["exit"] => OS.Process.exit OS.Process.failure (* @exit *)
  | [n] => print (Int.toString (book (valOf (Int.fromString n))))
  | _ => ()
