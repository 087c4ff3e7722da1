-- | Gives a function that is defined without arguments a place that each call passes.
module FunGdb.PointFree (withEntry) where

import Data.Maybe (isJust)
import FunGdb.Compat
import FunGdb.Places

-- | Rewrite the right-hand side of a binding, given whether that is at the top level, its place, and
-- a variable for each argument that its type shows.
--
-- A lambda just gets the place inside it. Any other @e@ becomes
-- @case e of f -> \\x -> case f x of g -> \\y -> PLACE (g y)@, which shares and fails as @e@ does. A
-- local binding is left alone, as a loop could wrap one function again and again.
withEntry :: Bool -> Int -> [Int] -> CoreExpr -> CoreM (Maybe CoreExpr)
withEntry isOutermost place arguments = descend (Tick (markerTick (Called place) []))
  where
    descend called whole = case whole of
      Tick tick body | Just (At _, _) <- markerOf tick -> descend (called . Tick tick) body
      Tick tick body | Just (Binds _, _) <- markerOf tick -> fmap (Tick tick) <$> descend called body
      Lam binder _ | isArgument binder -> pure (Just (underLambdas called arguments whole))
      _ | isOutermost -> Just <$> applied called arguments (Tick (markerTick (Building place) []) whole)
        | otherwise -> pure Nothing

type Wrapping = CoreExpr -> CoreExpr

isArgument :: Var -> Bool
isArgument binder = isId binder && not (isPredTy (idType binder))

taking :: Int -> Id -> CoreExpr -> CoreExpr
taking variable binder = Lam binder . Tick (markerTick (Binds variable) [binder])

underLambdas :: Wrapping -> [Int] -> CoreExpr -> CoreExpr
underLambdas called (variable : others) (Lam binder body)
  | isArgument binder = taking variable binder (underLambdas called others body)
underLambdas called _ body = called body

applied :: Wrapping -> [Int] -> CoreExpr -> CoreM CoreExpr
applied called (variable : others) function | Just newArgument <- argumentFor (exprType function) = do
  evaluated <- (\unique -> localId unique "function" (exprType function)) <$> getUniqueM
  argument <- newArgument <$> getUniqueM
  let call = App (Var evaluated) (Var argument)
      hasMore = not (null others) && isJust (argumentFor (exprType call))
  body <- if hasMore then applied called others call else pure (called call)
  pure (mkDefaultCase function evaluated (taking variable argument body))
applied _ _ function = pure function
