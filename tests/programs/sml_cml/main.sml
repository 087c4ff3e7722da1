(* Concurrent ML threads that wait in every way. Each prints its own id before it waits. *)
fun say text = print (text ^ "\n")
fun introduce name = say (name ^ " is " ^ CML.tidToString (CML.getTid ()))
fun start (name, body) = CML.spawn (fn () => (introduce name; body ()))
fun pause () = CML.sync (CML.timeOutEvt (Time.fromMilliseconds 1))
fun show number = say (Int.toString number)

val jobs : int CML.chan = CML.channel ()
val results : int CML.chan = CML.channel ()

fun worker () =
  let val job = CML.recv jobs
  in CML.send (results, 100 div job); worker () end (* @reply *)

fun submit [] = ()
  | submit (job :: rest) = (CML.send (jobs, job); submit rest) (* @submit *)

fun collect () = show (CML.recv results) (* @collect *)

fun waitInEveryWay () =
  let
    val requests : string CML.chan = CML.channel ()
    val quit : unit CML.chan = CML.channel ()
    val full : string CML.chan = CML.channel ()
    val answer : int SyncVar.ivar = SyncVar.iVar ()
    val lock : int SyncVar.mvar = SyncVar.mVar ()
    val box : int Mailbox.mbox = Mailbox.mailbox ()
    val hour = Time.fromSeconds 3600
    fun receiver () = say (CML.recv requests) (* @receiver *)
    fun sender () = (CML.send (full, "x"); say "sent") (* @sender *)
    fun chooser () = (* @chooser *)
      say (CML.select [CML.recvEvt requests, CML.wrap (CML.recvEvt quit, fn () => "quit")])
    fun patient () = (* @patient *)
      say (CML.select [CML.recvEvt requests, CML.wrap (CML.timeOutEvt hour, fn () => "late")])
    fun reader () = show (SyncVar.iGet answer) (* @reader *)
    fun taker () = show (SyncVar.mTake lock) (* @taker *)
    fun postman () = show (Mailbox.recv box) (* @postman *)
    fun sleeper () = (CML.sync (CML.timeOutEvt hour); say "awake") (* @sleeper *)
    val first = start ("receiver", receiver)
    fun joiner () = (CML.sync (CML.joinEvt first); say "joined") (* @joiner *)
  in
    List.app (ignore o start)
      [ ("second", receiver), ("sender", sender), ("chooser", chooser), ("patient", patient)
      , ("reader", reader), ("taker", taker), ("postman", postman), ("sleeper", sleeper)
      , ("joiner", joiner), ("finished", fn () => ()) ];
    pause ();
    MLton.GC.collect ();
    say "waiting";
    ignore (TextIO.inputLine TextIO.stdIn);
    CML.send (requests, CML.recv full); CML.send (quit, ());
    SyncVar.iPut (answer, 1); SyncVar.mPut (lock, 2); Mailbox.send (box, 3);
    RunCML.shutdown OS.Process.success
  end

fun main () =
  ( introduce "main"
  ; case CommandLine.arguments () of
      ["deadlock"] => (ignore (start ("worker", worker)); submit [1, 2, 3]; collect ())
    | ["died"] => (ignore (start ("worker", worker)); submit [0]; collect (); say "done")
    | ["served"] => (ignore (start ("worker", worker)); submit [1]; collect ())
    | ["shutdown"] =>
        (ignore (start ("worker", worker)); submit [1]; RunCML.shutdown OS.Process.success)
    | _ => waitInEveryWay () )

val _ = RunCML.doit (main, NONE)
