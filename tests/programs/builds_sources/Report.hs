{-# LANGUAGE CPP #-}
module Report (report) where

#include "greeting.h"

#if 0
report :: Int -> IO ()
report = print
#else
report :: Int -> IO ()
report n = do -- @report
  putStrLn GREETING -- @first
#ifdef LOUD
  putStrLn "loudly"
#endif
  print n -- @second
  putStrLn "counted"
{-# NOINLINE report #-}
#endif
