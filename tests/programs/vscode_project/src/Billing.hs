module Billing (Order (..), invoice) where

data Order = Order {customer :: String, quantity :: Int, price :: Double}

discount :: Int -> Double -> Double
discount count amount
  | count >= 10 = amount * 0.9
  | otherwise = amount

invoice :: Order -> IO Double
invoice order = do
  let gross = fromIntegral (quantity order) * price order
      net = discount (quantity order) gross
  putStrLn (customer order ++ " owes " ++ show net)
  pure (gross - net)
