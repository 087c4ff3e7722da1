-- | What a site's expression returns in the end. The history may hand a result to the collector only
-- if it is surely a pointer.
module FunGdb.Results (Outcome (..), outcome, outcomeNumber) where

import FunGdb.Compat
import FunGdb.Places (isWorld)

-- | What a value gives once it has had every argument that its type and its newtypes show.
data Outcome
  = Pointer Type  -- ^ One pointer, as after each argument before the last.
  | Unknown  -- ^ The type has a variable where an action may be.
  | NoPointer

outcome :: Type -> Outcome
outcome = go (24 :: Int)
  where
    go fuel outer
      | fuel == 0 = Unknown
      | not (isPointer inner) = NoPointer
      | Just (argument, rest) <- splitFunction inner = if isWorld argument then afterWorld rest else go (fuel - 1) rest
      | FunTy {ft_res = rest} <- expandTypeSynonyms inner = go (fuel - 1) rest
      | Just (_, unwrapped) <- topNormaliseNewType_maybe inner = go (fuel - 1) unwrapped `keeping` inner
      | Just con <- tyConAppTyCon_maybe inner, isAlgTyCon con || isPrimTyCon con, not (isNewTyCon con) = Pointer outer
      | otherwise = Unknown
      where inner = dropForAlls outer
    afterWorld whole = case (isUnboxedTupleType whole, dropRuntimeRepArgs . snd <$> splitTyConApp_maybe whole) of
      (True, Just [world, value]) | isWorld world, isPointer value -> Pointer value
      _ -> NoPointer
    -- A newtype of plain data is the result as the user knows it.
    keeping (Pointer final) wrapper | Just (_, unwrapped) <- topNormaliseNewType_maybe wrapper, final `eqType` unwrapped = Pointer wrapper
    keeping other _ = other

-- | As `Outcome` in site_analysis.py.
outcomeNumber :: Type -> Int
outcomeNumber whole
  | not (isPointer whole) = 0
  | otherwise = case outcome whole of
      NoPointer -> 1
      Unknown -> 2
      Pointer _ -> 3
