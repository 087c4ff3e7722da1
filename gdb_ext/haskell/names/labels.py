"""Names for what no source binding accounts for."""

# The types of variables: a pointer; the same, shown with what it captured; an unboxed integer;
# a word that may be anything but a live pointer; and an argument whose register is not known.
VALUE_TYPE, HELD_TYPE = "Haskell", "HaskellClosure"
RAW_TYPE, SLOT_TYPE, UNKNOWN_TYPE = "HaskellUnboxed", "HaskellRaw", "HaskellUnknown"

# The name under which one breakpoint covers both ways in which the runtime raises an exception.
RAISE_TARGET = "haskell_exception"
UNREADABLE_FRAMES = "<unreadable Haskell frames>"
BOTTOM_OF_STACK = "<start of thread>"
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
    return f"<code in {owner}>"
