{-# LANGUAGE DefaultSignatures, RecursiveDo, TemplateHaskell #-}
-- `power` runs inside GHC, probes and all.
module Parts (Described (..), power, tied, twiceOver) where

import Language.Haskell.TH

power :: Int -> Q Exp
power 0 = [|const 1|]
power n = do
  name <- newName "x"
  lamE [varP name] [|$(varE name) * $rest $(varE name)|]
  where rest = power (n - 1)

{-# INLINE twiceOver #-}
twiceOver :: (a -> a) -> a -> a
twiceOver f x = f (f x)

class Described a where
  describe :: a -> String
  default describe :: Show a => a -> String
  describe value = "a " ++ show value

instance Described Bool

tied :: IO [Int]
tied = do
  first <- pure 1
  rec let xs = first : ys
      ys <- pure (2 : take 2 xs)
  Just ignored <- pure (Just (undefined :: Int))
  pure (fst (xs, ignored))
