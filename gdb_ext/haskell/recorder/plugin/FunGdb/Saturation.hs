-- | The last pass over a debug build's Core: keeps further arguments out of a probe's prim call.
--
-- A probe's result may be a function, and the simplifier may move the probe to where that is applied.
-- GHC would then pass those arguments to the probe, which knows nothing of them.
module FunGdb.Saturation (splitCalls) where

import FunGdb.Calls (isMagic, isProbe)
import FunGdb.Compat

splitCalls :: ModGuts -> CoreM ModGuts
splitCalls guts = (\binds -> guts {mg_binds = binds}) <$> mapM inBind (mg_binds guts)

inBind :: CoreBind -> CoreM CoreBind
inBind (NonRec binder side) = NonRec binder <$> inExpression side
inBind (Rec pairs) = Rec <$> mapM (traverse inExpression) pairs

inExpression :: CoreExpr -> CoreM CoreExpr
inExpression whole = case whole of
  App function argument
    | isValArg argument, isComplete 0 function -> do
        -- A thunk, and not a case, so that the probe's exit sees a frame that will apply its result.
        result <- (\unique -> localId unique "function" (exprType function)) <$> getUniqueM
        call <- inExpression function
        Let (NonRec result call) . App (Var result) <$> inExpression argument
    | otherwise -> App <$> inExpression function <*> inExpression argument
  Lam binder body -> Lam binder <$> inExpression body
  Let bind body -> Let <$> inBind bind <*> inExpression body
  Cast body coercion -> (`Cast` coercion) <$> inExpression body
  Tick tick body -> Tick tick <$> inExpression body
  Case subject binder result alternatives ->
    (\new -> Case new binder result) <$> inExpression subject <*> mapM (inAlternative . fromAlternative) alternatives
  _ -> pure whole
  where inAlternative (constructor, fields, body) = alternative constructor fields <$> inExpression body

-- | Whether an expression is a call with all its arguments, of a probe or of a function such as
-- @runRW#@, which GHC later replaces by its argument.
isComplete :: Int -> CoreExpr -> Bool
isComplete given whole = case whole of
  Var function -> (isProbe function && given == idArity function) || (isMagic function && given == 1)
  App function argument -> isComplete (if isValArg argument then given + 1 else given) function
  Cast inner _ -> isComplete given inner
  Tick _ inner -> isComplete given inner
  _ -> False
