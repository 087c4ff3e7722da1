{-# LANGUAGE ExistentialQuantification, Trustworthy #-}

-- | Logs the outermost constructor of some variables, and evaluates none of them.
module Traced (Values (..), at) where

import GHC.Exts.Heap
import System.IO
import System.IO.Unsafe (unsafePerformIO)

data Values = End | forall a. Value a Values

logFile :: Handle
logFile = unsafePerformIO $ do
  handle <- openFile "traced.log" WriteMode
  hSetBuffering handle LineBuffering
  pure handle
{-# NOINLINE logFile #-}

-- | Write a line with the number of a place, and a field for each value.
at :: Int -> Values -> ()
at place values = unsafePerformIO $ do
  fields <- mapM describe (boxes values)
  hPutStrLn logFile (show place ++ concatMap ('\t' :) fields)
{-# NOINLINE at #-}

boxes :: Values -> [Box]
boxes End = []
boxes (Value value rest) = asBox value : boxes rest

-- | A constructor's package, name and unboxed words. Anything else gives no text.
describe :: Box -> IO String
describe box = do
  closure <- getBoxedClosureData box
  case closure of
    ConstrClosure {} -> pure (unwords (pkg closure : name closure : map show (dataArgs closure)))
    IndClosure {} -> describe (indirectee closure)
    BlackholeClosure {} -> describe (indirectee closure)
    _ -> pure ""
