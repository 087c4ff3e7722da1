-- The log of the traced copy. Values are shown only at the end, so logging evaluates nothing.
module Log (Logged, at, call, printLog, step, value) where

import Control.Concurrent
import Control.Exception
import Control.Monad
import Control.Monad.Except (ExceptT, mapExceptT)
import Control.Monad.Reader (ReaderT, mapReaderT)
import Control.Monad.State.Strict (StateT, mapStateT)
import Data.IORef
import Data.List (intercalate)
import Data.Typeable (typeOf)
import GHC.Conc
import GHC.Stack
import System.IO
import System.IO.Unsafe (unsafePerformIO)

events :: IORef [(ThreadId, [String])]
events = unsafePerformIO (newIORef [])
{-# NOINLINE events #-}

note :: [String] -> IO ()
note fields = do
  thread <- myThreadId
  atomicModifyIORef' events (\earlier -> ((thread, fields) : earlier, ()))

class Logged m where
  -- | Notes some fields, and then runs an action.
  after :: [String] -> m a -> m a
  -- | Runs an action, and notes how it ends.
  ending :: Show a => m a -> m a

instance Logged IO where
  after fields action = note fields >> action
  ending action = do
    result <- action `catch` \failure -> do
      note ["raise", describe failure]
      throwIO failure
    result <$ note ["return", show result]

describe :: SomeException -> String
describe failure@(SomeException inner) = name ++ ": " ++ show failure
  where
    name = case fromException failure of
      Just (SomeAsyncException async) -> show (typeOf async)
      Nothing -> show (typeOf inner)

instance Logged STM where
  after fields action = unsafeIOToSTM (note fields) >> action
  ending action = do
    result <- action `orElse` after ["retry", ""] retry
    after ["return", show result] (pure result)

instance Logged m => Logged (ReaderT r m) where
  after = mapReaderT . after
  ending = mapReaderT ending

instance (Show s, Logged m) => Logged (StateT s m) where
  after fields = mapStateT (after fields)
  ending = mapStateT ending

instance (Show e, Logged m) => Logged (ExceptT e m) where
  after fields = mapExceptT (after fields)
  ending = mapExceptT ending

-- | The line of the outermost call, which is in the program.
line :: CallStack -> String
line = show . srcLocStartLine . snd . last . getCallStack

at :: (HasCallStack, Logged m) => m a -> m a
at = after ["line", line callStack]

call :: (HasCallStack, Logged m, Show a) => String -> [String] -> m a -> m a
call name arguments = after ("call" : line callStack : name : arguments) . ending

step :: HasCallStack => a -> a
step = unsafePerformIO . at . evaluate

value :: (HasCallStack, Show a) => String -> [String] -> a -> a
value name arguments = unsafePerformIO . call name arguments . evaluate

printLog :: IO ()
printLog = do
  hSetBuffering stdout (BlockBuffering Nothing)
  noted <- readIORef events
  forM_ (reverse noted) $ \(thread, fields) -> do
    texts <- mapM shown fields
    putStrLn (intercalate "\t" (show thread : texts))

-- | The text of a field. An argument that is undefined has none.
shown :: String -> IO String
shown text = either failed id <$> try (firstLine <$ evaluate (length firstLine))
  where
    firstLine = takeWhile (/= '\n') text
    failed :: SomeException -> String
    failed _ = "undefined"
