-- Ways to hang, chosen by the first argument. Each prints a line once it is stuck.
module Main (main) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Data.Bits ((.&.))
import Foreign.C
import GHC.Conc
import System.Environment
import System.IO
import System.IO.Unsafe (unsafePerformIO)
import System.Mem

foreign import ccall safe "stay" staySafely :: IO CInt

foreign import ccall unsafe "stay" stayUnsafely :: IO CInt

spawn :: String -> IO () -> IO ThreadId
spawn name action = do
  thread <- forkIO action
  labelThread thread name
  pure thread

transfer :: MVar () -> MVar () -> MVar Int -> MVar Int -> IO ()
transfer mine theirs from to =
  modifyMVar_ from $ \a -> do
    putMVar mine () >> readMVar theirs
    modifyMVar_ to (\b -> pure $! b + 1) -- @transfer
    pure $! a - 1
{-# NOINLINE transfer #-}

audit :: MVar Int -> IO ()
audit account = do
  total <- readMVar account -- @audit
  print total
{-# NOINLINE audit #-}

deadlock :: IO (IO ())
deadlock = do
  [alice, bob] <- mapM newMVar [1000, 500]
  [one, two] <- replicateM 2 newEmptyMVar
  _ <- spawn "billing" (transfer one two alice bob)
  _ <- spawn "refunds" (transfer two one bob alice)
  _ <- spawn "auditor" (readMVar one >> audit alice)
  pure (mapM_ isEmptyMVar [alice, bob])

reserve :: TVar Int -> TVar Bool -> IO ()
reserve stock open = do
  atomically $ do -- @reserve
    left <- readTVar stock
    isOpen <- readTVar open
    when (left < 5 || not isOpen) (isOpen `seq` retry)
  putStrLn "reserved"
{-# NOINLINE reserve #-}

nap :: Int -> IO ()
nap seconds = do
  threadDelay (seconds * 1000000) -- @nap
  putStrLn "awake"
{-# NOINLINE nap #-}

listen :: Handle -> IO ()
listen input = do
  line <- hGetLine input -- @listen
  putStrLn line
{-# NOINLINE listen #-}

states :: Int -> IO (IO ())
states n = do
  stock <- newTVarIO $! n + 2
  open <- newTVarIO True
  gate <- newEmptyMVar
  full <- newMVar 'x'
  let shared = unsafePerformIO (takeMVar gate) + n :: Int
  _ <- spawn "shopper" (reserve stock open)
  _ <- spawn "sleeper" (nap 600)
  _ <- spawn "listener" (listen stdin)
  _ <- spawn "putter" (putMVar full 'y' >> putStrLn "put")
  owner <- spawn "owner" (uninterruptibleMask_ (evaluate shared) >>= print)
  awaitBlocked owner
  _ <- spawn "borrower" (evaluate shared >>= print)
  _ <- spawn "killer" (killThread owner >> putStrLn "killed")
  when rtsSupportsBoundThreads . void $ spawn "caller" (staySafely >>= print)
  pure (readTVarIO stock >> isEmptyMVar gate >> isEmptyMVar full >> pure ())

awaitBlocked :: ThreadId -> IO ()
awaitBlocked thread = do
  status <- threadStatus thread
  when (status == ThreadRunning) (threadDelay 1000 >> awaitBlocked thread)

probe :: Int -> Int -> Int
probe target slot
  | slot == target = slot
  | otherwise = probe target ((slot + 4) .&. 15)
{-# NOINLINE probe #-}

obstruct :: IO () -> IO (IO ())
obstruct action = do
  _ <- forkOn 1 (threadDelay 20000 >> action) >>= (`labelThread` "obstacle")
  pure performMajorGC

idle :: MVar () -> Int -> IO ()
idle gate n = do
  readMVar gate -- @idle
  print n
{-# NOINLINE idle #-}

churn :: MVar Int -> MVar () -> Int -> IO ()
churn results stop n = do
  total <- evaluate (sum (map (length . show) [1 .. 3000 * n]))
  running <- isEmptyMVar stop
  if running then yield >> churn results stop (n + total - total) else putMVar results total
{-# NOINLINE churn #-}

busy :: Int -> IO ()
busy count = do
  results <- newEmptyMVar
  stop <- newEmptyMVar
  forM_ [1 .. count] (spawn "churner" . churn results stop)
  putStrLn "ready"
  _ <- getLine
  putMVar stop ()
  replicateM count (takeMVar results) >>= print . sum

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  [mode, size] <- getArgs
  n <- evaluate (read size)
  if mode == "busy" then busy n else do
    keepAlive <- case mode of
      "deadlock" -> deadlock
      "states" -> states n
      "spin" -> obstruct (putStrLn "ready" >> evaluate (probe (n + 5) n) >>= print)
      "unsafe" -> obstruct (putStrLn "ready" >> stayUnsafely >>= print)
      _ -> do
        gate <- newEmptyMVar
        forM_ [1 .. n] (forkIO . idle gate)
        pure (void (isEmptyMVar gate))
    unless (mode `elem` ["spin", "unsafe"]) (threadDelay 300000 >> putStrLn "ready")
    forever (threadDelay 100000 >> keepAlive)
