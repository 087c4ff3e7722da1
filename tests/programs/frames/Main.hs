-- Reaches `bottom` through each kind of stack frame, as its first argument says.
module Main (main) where

import Control.Exception
import GHC.Conc
import System.Environment

bottom :: Int -> Int
bottom n = n + 1 -- @bottom
{-# NOINLINE bottom #-}

descend :: Int -> Int
descend n | n <= 0 = bottom n
descend n = case descend (n - 1) of -- @descend
  0 -> 0
  m -> m + 1
{-# NOINLINE descend #-}

ping, pong :: Int -> IO Int
ping 0 = evaluate (bottom 0)
ping n = do
  m <- pong (n - 1)
  pure $! m + 1
pong n = do
  m <- ping n
  pure $! m + 2
{-# NOINLINE ping #-}
{-# NOINLINE pong #-}

-- So many values are live across the call that its frame needs a large bitmap.
wide :: [Int] -> Int
wide [a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19,
      a20, a21, a22, a23, a24, a25, a26, a27, a28, a29, a30, a31, a32, a33, a34, a35, a36, a37,
      a38, a39, a40, a41, a42, a43, a44, a45, a46, a47, a48, a49, a50, a51, a52, a53, a54, a55,
      a56, a57, a58, a59, a60, a61, a62, a63, a64, a65, a66, a67, a68, a69] =
  case bottom a0 of
    0 -> 0
    _ -> sum [a0, a1, a2, a3, a4, a5, a6, a7, a8, a9, a10, a11, a12, a13, a14, a15, a16, a17, a18, a19,
      a20, a21, a22, a23, a24, a25, a26, a27, a28, a29, a30, a31, a32, a33, a34, a35, a36, a37,
      a38, a39, a40, a41, a42, a43, a44, a45, a46, a47, a48, a49, a50, a51, a52, a53, a54, a55,
      a56, a57, a58, a59, a60, a61, a62, a63, a64, a65, a66, a67, a68, a69]
wide _ = 0
{-# NOINLINE wide #-}

transact :: TVar Int -> IO Int
transact var = atomically (catchSTM (attempt `orElse` pure 0) (\e -> const (pure 1) (e :: IOError)))
  where
    attempt = do
      n <- readTVar var
      if bottom n > 0 then pure n else retry
{-# NOINLINE transact #-}

guarded :: Int -> IO Int
guarded n = mask_ (evaluate (bottom n)) `catch` \e -> const (pure 0) (e :: IOError)
{-# NOINLINE guarded #-}

allocate :: Int -> [Int] -> Int
allocate 0 xs = sum xs
allocate n xs = allocate (n - 1) (n : xs)
{-# NOINLINE allocate #-}

main :: IO ()
main = do
  [mode, size] <- getArgs
  n <- evaluate (read size)
  result <- case mode of
    "deep" -> evaluate (descend n)
    "cycle" -> ping n
    "wide" -> evaluate (wide [n .. n + 69])
    "stm" -> newTVarIO n >>= transact
    "catch" -> guarded n
    _ -> evaluate (allocate n [n])
  print result
  putStrLn "done"
