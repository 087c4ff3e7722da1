import Billing

main :: IO ()
main = invoice (Order "eve" 3 1) >>= print
