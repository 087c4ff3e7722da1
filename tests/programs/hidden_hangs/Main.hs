-- Hangs that the runtime's own records hide. Each calls getppid once it is stuck.
module Main (main, worker) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.IORef
import qualified Data.Map as Map
import Foreign.StablePtr
import System.Environment
import System.IO
import System.Mem

foreign import ccall safe "getppid" stuck :: IO Int

foreign import ccall unsafe "usleep" holdCapability :: Int -> IO Int

-- It allocates, but not within its loop.
worker :: IORef (Maybe Int) -> IORef Bool -> Int -> IO ()
worker status done n = do
  writeIORef status (Just n)
  let wait = readIORef done >>= \isDone -> unless isDone wait
  wait
{-# NOINLINE worker #-}

awaitThat :: IO Bool -> IO ()
awaitThat condition = condition >>= \holds -> unless holds (threadDelay 1000 >> awaitThat condition)

waiters :: IO ()
waiters = do
  gate <- newEmptyMVar :: IO (MVar ())
  _ <- newStablePtr gate
  replicateM_ 3 (forkIO (takeMVar gate))
  threadDelay 10000

main :: IO ()
main = do
  [mode] <- getArgs
  case mode of
    "loop" -> do
      status <- newIORef Nothing
      done <- newIORef False
      _ <- forkOn 0 (forever (newEmptyMVar >>= (`putMVar` ()))) -- It soon needs a collection.
      _ <- forkOn 1 (putStrLn "ready" >> hFlush stdout >> worker status done 3)
      threadDelay 600000000 >> writeIORef done True
    "finalizer" -> do
      lock <- newMVar ()
      _ <- newStablePtr lock
      owner <- newIORef ()
      _ <- mkWeakIORef owner (withMVar lock (\_ -> withMVar lock pure))
      awaitThat (performMajorGC >> isEmptyMVar lock)
      threadDelay 50000 >> void stuck
    "served" -> do
      [box, done] <- replicateM 2 newEmptyMVar
      _ <- forkOn 1 (takeMVar box >> putStrLn "served")
      threadDelay 100000
      _ <- forkOn 1 (void (holdCapability 60000000))
      _ <- forkOn 0 (holdCapability 300000 >> putMVar box 0 >> stuck >>= putMVar done)
      void (takeMVar done)
    _ -> do
      waiters
      _ <- evaluate (Map.fromList (zip [1 .. 200000 :: Int] (cycle mode))) >>= newStablePtr
      replicateM_ 3 (performMajorGC >> threadDelay 100000)
      _ <- stuck
      performMajorGC >> threadDelay 60000000
