-- Hangs, because two transfers take the same two locks in opposite orders.
module Main (main) where

import Control.Concurrent
import Control.Monad
import GHC.Conc (labelThread)

transfer :: MVar Int -> MVar Int -> IO ()
transfer from to =
  modifyMVar_ from $ \balance -> do
    threadDelay 1000
    modifyMVar_ to (\other -> pure $! other + 1)
    pure $! balance - 1

main :: IO ()
main = do
  alice <- newMVar 1000
  bob <- newMVar 500
  forkIO (transfer alice bob) >>= (`labelThread` "billing")
  forkIO (transfer bob alice) >>= (`labelThread` "refunds")
  forever (threadDelay 1000000 >> mapM_ tryReadMVar [alice, bob])
