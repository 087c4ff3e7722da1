fun say text = (print (text ^ "\n"); TextIO.flushOut TextIO.stdOut)

fun solve size = (* @solve *)
  (ignore (Board.place (size, 1, [])); say "none") (* @solving *)
  handle Board.Solved queens =>
    say (String.concatWith " " (map Int.toString queens)) (* @caught *)

fun descend (0, bottom) = bottom () (* @descend_entry *)
  | descend (depth, bottom) = 1 + descend (depth - 1, bottom) (* @deeper *)

fun fib n = (* @fib *)
  if n < 2 then n else fib (n - 1) + fib (n - 2) (* @fib_body *)

fun spin total = (* @spin *)
  if total < 0 then total else spin ((total + fib 12) mod 1000)

fun churn 0 = [] (* @churn *)
  | churn n = Array.array (1000, n) :: churn (n - 1)

fun answer n = (* @answer *)
  descend (2, fn () => Native.report n)

fun outward n = (* @outward *)
  Native.callBack n + 1

fun number text = valOf (Int.fromString text)

fun main () = (* @main *)
  case CommandLine.arguments () of
    ["deep", n] => say (Int.toString (descend (number n, fn () => Native.report 0)))
  | ["spin"] => (say "spinning"; say (Int.toString (descend (3, fn () => spin 0))))
  | ["fib", n] => say (Int.toString (fib (number n) + Native.report 1)) (* @fibbing *)
  | ["churn"] => say (Int.toString (length (churn 5000)))
  | ["callback"] => (Native.onCallBack answer; say (Int.toString (outward 7)))
  | ["wait"] => (say "waiting"; ignore (descend (3, fn () => size (TextIO.inputAll TextIO.stdIn))))
  | arguments => solve (4 + length arguments)

val () = main ()
