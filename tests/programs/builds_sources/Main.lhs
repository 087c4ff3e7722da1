A literate module: only the marked lines are code.

> module Main (main) where
>
> import Report (report)

The prose between definitions keeps its line numbers, and
main = in it defines nothing.

> main :: IO ()
> main = do
>   putStrLn "opening"
>   report 3 -- @call
>   putStrLn "closing"
