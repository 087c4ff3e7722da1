module Shop.Cart (Item (..), Priced (..), total', (<+>), prüfe, f1) where

data Item = Item String Int

class Priced a where
  price :: a -> Int

instance Priced Item where
  price (Item _ cents) = -- @price
    prüfe cents + 1 -- @price-call
  {-# NOINLINE price #-}

prüfe :: Int -> Int
prüfe cents -- @prüfe
  | cents < 0 = 0
  | otherwise = cents * 2
{-# NOINLINE prüfe #-}

f1 :: Int -> Int
f1 n = n + 1 -- @f1
{-# NOINLINE f1 #-}

(<+>) :: Item -> Int -> Int
item <+> rest = case price item of -- @operator
  0 -> rest
  cents -> cents + rest
{-# NOINLINE (<+>) #-}

total' :: [Item] -> Int
total' items = case go items of -- @total
  0 -> 0
  cents -> f1 cents
  where
    go [] = length items -- @go
    go (item : rest) =
      case item <+> go rest of -- @go-call
        0 -> 1
        cents -> cents
{-# NOINLINE total' #-}
