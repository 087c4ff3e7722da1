"""The names that we make up: for gdb's types of values, and for code that has no source name."""

VALUE_TYPE = "Haskell"  # A pointer to a heap object.
HELD_TYPE = "HaskellClosure"  # A pointer to an object that is shown with what it captured.
TYPED_TYPE = "HaskellTyped"  # A pointer, with the number of its type in the upper bits.
RAW_TYPE = "HaskellUnboxed"  # An unboxed integer.
SLOT_TYPE = "HaskellRaw"  # A word that may be anything but a live pointer.
UNKNOWN_TYPE = "HaskellUnknown"  # An argument whose register is not known.
POINTER_TYPES = frozenset([VALUE_TYPE, HELD_TYPE, TYPED_TYPE])
# The name under which one breakpoint covers both ways in which the runtime raises an exception.
RAISE_TARGET = "haskell_exception"
# And the name for a raise and for the places in QuickCheck at which a property may have failed.
FAILURE_TARGET = "haskell_test_failure"
UNREADABLE_FRAMES = "<unreadable Haskell frames>"
PAUSED = "<Haskell thread, paused for a collection or a switch of threads>"
LIKELY_PAUSED = "<Haskell thread, paused for a collection, and inferred to be the last that ran>"
WAITING = "<Haskell thread, waiting while the scheduler runs>"
ROWLESS_C = "<C code without unwind rows; its Haskell caller is inferred>"
ROWLESS_WITHIN_C = "<C code without unwind rows; its caller is inferred>"
BOTTOM_OF_STACK = "<start of thread>"
_MAX_SHARERS = 4
_CODE_IN, _CALLBACK = "<code in ", "<callback through "
UNKNOWN_CODE = "<unknown Haskell code>"
FRAME_LABELS = {
    "stg_catch_frame_info": "<catch>",
    "stg_atomically_frame_info": "<atomically>",
    "stg_atomically_waiting_frame_info": "<atomically, waiting to retry>",
    "stg_catch_retry_frame_info": "<orElse>",
    "stg_catch_stm_frame_info": "<catchSTM>",
    "stg_unmaskAsyncExceptionszh_ret_info": "<mask>",
    "stg_maskAsyncExceptionszh_ret_info": "<change of mask>",
    "stg_maskUninterruptiblezh_ret_info": "<change of mask>",
    "stg_prompt_frame_info": "<prompt>",
}


def code_in(owner: str) -> str:
    """Return the name for unnamed code of a module, or of `package NAME`."""
    return f"{_CODE_IN}{owner}>"


def code_of(binding: str) -> str:
    """Return the name for a debug build's code between two probes. The next frame has its line."""
    return f"<code of {binding}>"


def owner_in(name: str) -> str:
    """Return the owner that `code_in` was given; empty for any other name."""
    return name[len(_CODE_IN) : -1] if name.startswith(_CODE_IN) else ""


def library_code_in(module: str, binding: str) -> str:
    """Return the name for a library's code that GHC copied into a module."""
    return f"<library code {binding}, copied into {module}>"


def shared_by(functions: list[str]) -> str:
    """Return the name for code that GHC has kept once for several functions."""
    shown = functions
    if len(functions) > _MAX_SHARERS:
        shown = [*functions[: _MAX_SHARERS - 1], "others"]
    return f"<merged code of {', '.join(shown[:-1])} or {shown[-1]}>"


def callback_through(wrapper: str) -> str:
    """Return the name for the C function that GHC makes for a `wrapper` import."""
    return f"{_CALLBACK}{wrapper}>"


def is_callback(name: str) -> bool:
    return name.startswith(_CALLBACK)


def is_label(name: str) -> bool:
    """Return whether a routine's name is one of ours, and not that of a source binding."""
    return name.startswith("<")
