-- | Core for the prim calls into runtime/probes.cmm, and the questions that decide between them.
module FunGdb.Calls
  ( nodeType, noNode, siteAddress, primCall, isProbe, isMagic, wordLiteral, asCall, isValue, isBoxedLiteral
  , ActionKind (..), actionKind
  ) where

import Control.Monad (guard)
import Data.List (isInfixOf, isPrefixOf)
import Data.Maybe (isNothing)
import FunGdb.Compat
import FunGdb.Places (isWorld)

-- | Any unlifted pointer will do: GHC never enters one, or looks inside.
nodeType :: Type
nodeType = byteArrayPrimTy

-- | What stands for the node around a top-level binding, and for a value that is yet to be stored.
noNode :: CoreExpr
noNode = Var unitDataConId

-- | The address of a stub, which the assembler step adds to the module.
siteAddress :: Int -> CoreExpr
siteAddress number = Lit (labelLiteral (".Lfun_site" ++ show number))

wordLiteral :: Int -> CoreExpr
wordLiteral = Lit . mkLitIntUnchecked . toInteger

-- | A call of a routine with a raw word and some pointers. Each call has an identifier of its own,
-- which is polymorphic so that neither the arguments' nor the result's type can change its arity.
primCall :: String -> CoreExpr -> [CoreExpr] -> Type -> CoreM CoreExpr
primCall name raw pointers result = do
  unique <- getUniqueM
  let types = map exprType pointers
      quantified = mkTemplateTyVars (map typeKind types)
      representation = runtimeRep1TyVar
      returned = mkTyVar (mkSystemName unique (mkTyVarOcc "result")) (kindOfRep (mkTyVarTy representation))
      arguments = mkTemplateLocals (exprType raw : mkTyVarTys quantified)
      own = mkLamTypes (representation : returned : quantified ++ arguments) (mkTyVarTy returned)
      routine = primCallId unique (prefix ++ name) (length arguments) own
  pure (mkApps (Var routine) (map Type (getRuntimeRep result : result : types) ++ raw : pointers))

prefix :: String
prefix = "stg_fun_"

isProbe :: Id -> Bool
isProbe function = isId function && isFCallId function && prefix `isPrefixOf` getOccString function

-- | An expression as a function and its arguments, if a probe can make the call with no closure.
asCall :: CoreExpr -> Maybe [CoreExpr]
asCall whole
  | isLifted whole, isValue whole = Just [whole]
  | otherwise = do
      (Var function, arguments) <- Just (collectArgs (stripTicksTopE (not . tickishIsCode) whole))
      let (types, rest) = span isTypeArg arguments
          values = filter (not . isTypeArg) rest
          callee = mkApps (Var function) types
      guard (isOrdinary function && isLifted callee && length values <= 3 && all isLifted values)
      pure (callee : values)
  where isLifted part = not (isCoArg part) && hasLiftedType (exprType part)

-- | Whether a variable has a closure that can be passed around like any other.
isOrdinary :: Id -> Bool
isOrdinary function = isNothing (isDataConId_maybe function) && not (any ($ function) exceptions)
  where
    exceptions = [isJoinId, hasNoBinding, isFCallId, isWiredInName . idName, isFrom ["Magic", "StaticPtr", "Unsafe.Coerce"]]

-- | Whether a function is one of those that only steer the optimiser.
isMagic :: Id -> Bool
isMagic function = getOccString function `elem` ["runRW#", "lazy", "noinline", "nospec"] && isFrom ["Magic"] function

isFrom :: [String] -> Id -> Bool
isFrom modules function = any (`isInfixOf` home) modules
  where home = maybe "" (moduleNameString . moduleName) (nameModule_maybe (idName function))

-- | Whether an expression is only allocated, and has no code that runs later.
isValue :: CoreExpr -> Bool
isValue whole = case whole of
  Var _ -> True
  Lit _ -> True
  Lam binder body -> isId binder || isValue body
  Cast inner _ -> isValue inner
  Tick tick inner -> not (isCoverageTick tick) && isValue inner
  Let _ body -> isValue body
  App {} -> case collectArgs whole of
    (function, arguments) | all isTypeArg arguments -> isValue function
    (Var function, _) -> isDataConWorkId function
    _ -> False
  _ -> False

isBoxedLiteral :: CoreExpr -> Bool
isBoxedLiteral whole = case stripTicksTopE (not . isCoverageTick) whole of
  Lit _ -> True
  App (Var box) (Lit _) -> isDataConWorkId box
  Cast inner _ -> isBoxedLiteral inner
  _ -> False

-- | Whether a value of some type is a function that does the real work later. The order is that of
-- `Action` in site_analysis.py.
data ActionKind
  = NoAction
  | PlainFunction  -- ^ Its type is written with an arrow.
  | MayAct  -- ^ Its type is like @m a@, and only running it will tell.
  | TakesPointer
  | TakesWorld
  | TakesContinuation  -- ^ It gives its result to an argument, and does not return it.
  deriving (Eq, Ord, Enum)

actionKind :: Type -> ActionKind
actionKind whole
  | not (hasLiftedType whole) = NoAction
  | Just (argument, _) <- splitFunction whole = if isWorld argument then TakesWorld else ifPointer PlainFunction argument
  | otherwise = beneath maxNewtypes whole
  where
    maxNewtypes = 12 :: Int
    ifPointer kind argument = if isPointer argument then kind else NoAction
    beneath fuel outer
      | fuel == 0 = NoAction
      | takesFunction maxNewtypes inner = TakesContinuation
      | Just (argument, _) <- splitFunction inner = if isWorld argument then TakesWorld else ifPointer TakesPointer argument
      | isFunTy inner = if fuel < maxNewtypes then MayAct else NoAction
      | Just (_, unwrapped) <- topNormaliseNewType_maybe inner = beneath (fuel - 1) unwrapped
      | Just con <- tyConAppTyCon_maybe inner = if isFamilyTyCon con then MayAct else NoAction
      | isTyVarTy inner = NoAction
      | otherwise = MayAct
      where inner = dropForAlls outer
    takesFunction fuel arrows = case splitFunction arrows of
      Just (argument, rest) | fuel > 0, isPointer argument -> isFunTy (dropForAlls argument) || takesFunction (fuel - 1) rest
      _ -> False
