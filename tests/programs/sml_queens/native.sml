structure Native =
struct
  val report = _import "report" public : int -> int;
  val callBack = _import "call_back" public reentrant : int -> int;
  val onCallBack = _export "called_back" public : (int -> int) -> unit;
end
