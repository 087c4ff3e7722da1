{-# LANGUAGE BangPatterns #-}

-- Values whose layout invites a plausible wrong reading.
module Main where

import qualified App.Config
import qualified Config
import Control.Exception
import Control.Monad
import Data.Int
import Data.Word
import Strict
import System.Environment

newtype UserId = UserId Int

type Port = Int

data Account = Account {owner :: !UserId, balance :: Int}

data Peer = Peer {port :: !Port, retries :: Int}

inspect :: a -> IO ()
inspect value = void (evaluate value)
{-# NOINLINE inspect #-}

descriptor :: Int32 -> Int -> Int
descriptor !fd 0 = fromIntegral fd
descriptor fd n = 1 + descriptor (fd - 1) (n - 1)
{-# NOINLINE descriptor #-}

octet :: Word8 -> Int -> Int
octet !byte 0 = fromIntegral byte
octet byte n = 1 + octet (byte + 200) (n - 1)
{-# NOINLINE octet #-}

main :: IO ()
main = do
  zero <- evaluate . length =<< getArgs
  large <- evaluate (zero + 5000)
  inspect $! Account (UserId (zero + 7)) large
  inspect $! Peer (zero + 8080) large
  inspect $! Job (Ticket (zero + 7)) large
  inspect $! Span large (zero + 7)
  print (descriptor (fromIntegral zero - 3) (zero + 1), octet (fromIntegral zero + 100) (zero + 1))
  print (Config.limit, App.Config.limit)
