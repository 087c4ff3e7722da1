-- Code as people write it: an export list, helpers that are used once, and no NOINLINE.
module Main (main, rebate) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Control.Monad.Except
import Control.Monad.Reader
import Data.IORef
import qualified Data.Map.Strict as M
import System.Environment
import System.IO
import System.IO.Unsafe
import System.Mem

type App = ReaderT Int (ExceptT String IO)

data Parcel = Parcel {label :: String, grams :: !Int} deriving (Show)

data Failure = Lost String | Late Int deriving (Show)

instance Exception Failure

data Closed = Closed deriving (Show)

instance Exception Closed

rebate :: Int -> Int -> Int
rebate percent cents = cents * percent `div` 100

postage :: Parcel -> App Int
postage parcel -- @postage
  | grams parcel <= 0 = throwError "empty"
  | otherwise = do
      rate <- ask
      liftIO (print (rate, label parcel)) -- @postage-1
      liftIO (putStrLn "weighed") -- @postage-2
      return $! rate * grams parcel

ship :: [Parcel] -> App Int
ship [] = pure 0
ship (parcel : rest) = do
  cost <- postage parcel -- @ship-1
  liftIO (print cost) -- @ship-2
  others <- ship rest
  return $! cost + others

unused :: Int -> Int
unused n = n + 1

launch :: IO ()
launch = do -- @launch
  n <- putStrLn "launched" >> length <$> getArgs
  print (n + 1)

prepare :: IO ()
prepare = do
  bracket (pure ()) (\_ -> putStrLn "released") (\_ -> putStrLn "held")
  putStrLn "prepared"

countdown :: Int -> IO Int
countdown 0 = performGC >> pure 0
countdown n = do
  below <- countdown (n - 1)
  return $! below + 1

tick :: IORef Int -> Int -> IO ()
tick total n = do
  old <- readIORef total -- @tick-1
  writeIORef total $! old + n -- @tick-2

ticks :: IORef Int -> Int -> IO ()
ticks total n = do
  tick total n
  tick total (n + 1) -- @ticks-2
  when (n < 1000) (ticks total (n + 2))

bottom, viaTail, depth :: Int -> Int
bottom n = unsafePerformIO (performGC >> pure n)
viaTail n = bottom (n + 1)
depth 0 = viaTail 4
depth n = 1 + depth (n - 1) -- @depth

churn :: Int -> Int
churn n = M.size (M.fromList [(k, k) | k <- [1 .. n]])

ignore :: IO () -> IO ()
ignore action = action `catch` \failure -> print (failure :: SomeException)

tidy :: Int -> IO ()
tidy n = do
  prepare
  left <- countdown n
  print left

main :: IO ()
main = do
  hSetBuffering stdout LineBuffering
  mode : more <- getArgs
  let n = length more
  case mode of
    "ship" -> runExceptT (runReaderT (ship [Parcel "tea" (n + 2), Parcel "jam" 3]) 7) >>= print
    "launch" -> launch >> launch
    "tidy" -> tidy (n + 2)
    "ticks" -> newIORef 0 >>= \total -> ticks total n >> readIORef total >>= print
    "rebate" -> print (n - rebate (n + 10) 4410)
    "depth" -> print (depth (n + 3))
    "either" -> throwIO (if n > 5 then toException (Late n) else toException Closed)
    "made" -> let parcel = Parcel mode n in print parcel >> throwIO (Lost (label parcel))
    "twice" -> replicateM_ (n + 2) (ignore (throwIO Closed)) >> ignore (throwIO ThreadKilled)
    _ -> do
      done <- newEmptyMVar
      forM_ [1, 2, 3] $ \k -> forkIO (putMVar done $! churn (k * 100000 + n)) -- @fork
      replicateM_ 3 (takeMVar done >>= print)
