structure Thread = MLton.Thread

fun descend (0, bottom) = bottom ()
  | descend (depth, bottom) = 1 + descend (depth - 1, bottom)

(* Another thread returns through `descend`, nearer to the bottom of its stack, and switches back. *)
fun yield () =
  Thread.switch (fn waiting =>
    let
      fun other () =
        let val count = descend (1 + length (CommandLine.arguments ()), fn () => 0)
        in Thread.switch (fn _ => Thread.prepare (waiting, count)) end
    in
      Thread.prepare (Thread.new other, ())
    end)

val () = print (Int.toString (descend (9 + length (CommandLine.arguments ()), yield)))
