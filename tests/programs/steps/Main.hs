-- Small functions to step through; the first argument chooses one.
module Main where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Control.Monad.Trans.Class (lift)
import Control.Monad.Trans.State.Strict
import Foreign.C
import System.Environment
import System.Timeout

greet :: String -> IO Int
greet name = do -- @greet
  putStrLn "hello" -- @greet-1
  putStrLn name -- @greet-2
  pure (length name) -- @greet-3

block :: String -> IO ()
block name = do -- @block
  putStrLn "first" -- @block-1
  size <- greet name -- @block-2
  forM_ [1 .. 2 :: Int] $ \i -> do -- @block-3
    print i -- @block-4
    print size -- @block-5
  putStrLn "last" -- @block-6

classify :: Int -> Maybe Int -> String
classify n m -- @classify
  | n < 0 = "negative" -- @guard-1
  | n == 0 = "zero" -- @guard-2
  | otherwise = case m of -- @guard-3
      Nothing -> "none" -- @alt-1
      Just _ -> "some" -- @alt-2

countdown :: Int -> IO ()
countdown 0 = pure () -- @countdown
countdown n = do -- @countdown-do
  print n -- @countdown-1
  countdown (n - 1) -- @countdown-2
  print (negate n) -- @countdown-3

loop :: Int -> IO ()
loop 0 = pure () -- @loop
loop n = do -- @loop-do
  print n -- @loop-1
  loop (n - 1) -- @loop-2

depth :: Int -> Int
depth 0 = 0 -- @depth
depth n = case depth (n - 1) of -- @depth-call
  0 -> 1 -- @depth-one
  m -> m + 1 -- @depth-more
{-# NOINLINE depth #-}

produce :: Int -> [Int]
produce n = n : produce (n + 1) -- @produce

consume :: Int -> [Int] -> Int
consume 0 _ = 0 -- @consume
consume k (x : rest) = x + consume (k - 1) rest -- @consume-more
consume _ [] = 0

report :: Int -> IO ()
report n = do -- @report
  putStrLn "before" -- @report-1
  print doubled -- @report-2
  print doubled -- @report-3
  where
    doubled = n * 2 -- @doubled

tick :: Int -> StateT Int IO ()
tick by = do -- @tick
  n <- get -- @tick-1
  put (n + by) -- @tick-2

counter :: Int -> StateT Int IO ()
counter by = do -- @counter
  tick by -- @counter-1
  n <- get -- @counter-2
  lift (print n) -- @counter-3

failing :: Int -> IO ()
failing n = do -- @failing
  when (n > 0) (throwIO Overflow) -- @failing-1
  putStrLn "not reached"

recover :: Int -> IO ()
recover n = do -- @recover
  handle ignored (failing n) `catch` \e -> do -- @recover-1
    print (e :: ArithException) -- @recover-2
  putStrLn "recovered" -- @recover-3
  where
    ignored e = print (e :: IOException)

sleepy :: Int -> IO ()
sleepy n = do -- @sleepy
  threadDelay (n * 60000000) -- @sleepy-1
  putStrLn "not reached"

impatient :: Int -> IO ()
impatient n = do
  _ <- timeout (n * 1500000) (sleepy n)
  putStrLn "gave up" -- @impatient-2

foreign import ccall "twice" twice :: CInt -> IO CInt

calling :: Int -> IO ()
calling n = do -- @calling
  m <- twice (fromIntegral n) -- @calling-1
  print m -- @calling-2

worker :: MVar () -> Int -> IO ()
worker done n = do -- @worker
  yield -- @worker-1
  _ <- evaluate (sum (map toInteger [1 .. n * 20000])) -- @worker-2
  threadDelay 20000 -- @worker-3
  putMVar done () -- @worker-4

visit :: Int -> IO Int
visit n = do -- @visit
  m <- evaluate (length (show n)) -- @visit-1
  if even m -- @visit-2
    then pure (n + m)
    else evaluate (sum (replicate m n))
{-# NOINLINE visit #-}

main :: IO ()
main = do
  [mode, size] <- getArgs
  n <- evaluate (read size)
  case mode of
    "block" -> block size
    "classify" -> putStrLn (classify n (Just n))
    "countdown" -> countdown n
    "loop" -> loop n
    "depth" -> print (depth n)
    "lazy" -> print (consume n (produce n))
    "report" -> report n
    "counter" -> evalStateT (counter n) 0
    "recover" -> recover n
    "impatient" -> impatient n
    "calling" -> calling n
    "sink" -> sink n >>= print
    "visit" -> mapM visit [1 .. n] >>= print . sum -- @visiting
    _ -> do
      done <- newEmptyMVar
      forM_ [1 .. n] (forkIO . worker done)
      replicateM_ n (takeMVar done) >> threadDelay 1000000 -- Until the last has finished.
  putStrLn "done" -- @main-last

sink :: Int -> IO Int
sink 0 = do
  putStrLn "at the bottom" -- @sunk
  putStrLn "still there" -- @sunk-2
  _ <- evaluate (depth 100000) -- @sunk-3
  putStrLn "leaving" -- @sunk-4
  pure 0
sink n = do
  m <- sink (n - 1)
  pure $! m + 1 -- @rising
