-- At -O1, GHC 9.6 keeps one copy of the two equal throws.
module Main (main) where

import Control.Monad
import Control.Monad.IO.Class
import Control.Monad.Trans.Except

data Fault = Overweight deriving (Show)

notNegative :: Int -> ExceptT Fault IO ()
notNegative grams =
  when (grams < 0) $
    throwE Overweight -- @first

notHeavy :: Int -> ExceptT Fault IO ()
notHeavy grams =
  when (grams > 900) $
    throwE Overweight -- @second

weigh :: Int -> ExceptT Fault IO ()
weigh grams = do
  notNegative grams
  notHeavy grams
  liftIO (print grams)
{-# NOINLINE weigh #-}

main :: IO ()
main = runExceptT (mapM_ weigh [3, -1]) >>= print
