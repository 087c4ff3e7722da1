(* MLton inlines check and walk, and compiles the raise to a jump. *)
exception Bad of int
fun check n =
  if n > 2
  then raise Bad n
  else n + 1
fun walk n =
  let val a = check n
  in (print (Int.toString a ^ "\n"); a) end
fun guarded n =
  walk n
  handle Bad k =>
    (print "caught\n"; k) (* @caught *)
val _ = guarded (length (CommandLine.arguments ()) * 5)
