{-# LANGUAGE StrictData #-}

module Strict where

newtype Ticket = Ticket Int

data Job = Job {ticket :: Ticket, cost :: ~Int}

data Span = Span {from :: ~Int, to :: Int}
