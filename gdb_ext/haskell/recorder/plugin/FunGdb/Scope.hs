-- | What it takes to compile an expression later as if it stood in this module: its imports,
-- extensions and packages, and the exact types of its variables. docs/debug-fun.md has the form.
module FunGdb.Scope (scopeFacts, exactTypes) where

import Data.Char (isAsciiLower, isAsciiUpper, isDigit)
import Data.List (intercalate, isInfixOf, mapAccumL)
import qualified Data.Map.Strict as Map
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Syntax (outermost)
import qualified GHC.Data.EnumSet as EnumSet

scopeFacts :: HscEnv -> DynFlags -> [HsGroup GhcRn] -> TcGblEnv -> [(String, Json)]
scopeFacts session flags groups env =
  [ ("databases", texts (packageDatabases session))
  , ("packages", texts (["-hide-all-packages" | gopt Opt_HideAllPackages flags] ++ map package (reverse (packageFlags flags))))
  , ("abis", List [texts [unitIdString (unitId unit), shortText (unitAbiHash unit)] | unit <- usedUnits session env])
  , ("extensions", texts (map show (EnumSet.toList (extensionFlags flags))))
  , ("imports", texts [plain (unLoc imported) | imported <- tcg_rn_imports env])
  , ("defaults", texts (filter (not . ("$(" `isInfixOf`)) (map (plain . unLoc) (concatMap hs_defds groups))))
  , ("fixities", texts (map getOccString hasLocalFixity))
  , ("names", List [List (occurrenceJson (getOccName name)) | name <- own]) ]
  where
    texts = List . map Text
    package (ExposePackage written _ _) = written
    package (HidePackage name) = "-hide-package " ++ name
    plain :: Outputable syntax => syntax -> String
    plain = unwords . words . renderDoc (initSDocContext flags (mkUserStyle neverQualify AllTheWay)) . ppr
    -- Those of the top level and of classes are in the interface file.
    hasLocalFixity = [name | FixSig _ fixity <- signatures, name <- outermost fixity, isInternalName name]
    signatures = outermost [(hs_valds group, hs_tyclds group) | group <- groups] :: [Sig GhcRn]
    own = filter (not . isDerivedOccName . getOccName) (map getName values ++ map getName (tcg_patsyns env)) ++ map getName (tcg_tcs env)
    values = filter (\value -> not (isRecordSelector value || isImplicitId value)) (typeEnvIds (tcg_type_env env))

-- | The packages whose names the module uses, and those that they depend on.
usedUnits :: HscEnv -> TcGblEnv -> [UnitInfo]
usedUnits session env = Map.elems (foldl visit Map.empty direct)
  where
    known = Map.fromList [(unitIdString (unitId unit), unit) | unit <- knownUnits session]
    direct = [unitString (moduleUnit home) | name <- nameSetElemsStable (allUses (tcg_dus env)), Just home <- [nameModule_maybe name]]
    visit seen name = case Map.lookup name known of
      Just unit | name `Map.notMember` seen, name /= unitString (moduleUnit (tcg_mod env)) ->
        foldl visit (Map.insert name unit seen) (map unitIdString (unitDepends unit))
      _ -> seen

occurrenceJson :: OccName -> [Json]
occurrenceJson name = [Text namespace, Text (occNameString name)]
  where
    namespace | isDataOcc name = "constructor"
              | isTcOcc name = "type"
              | otherwise = "value"

data Piece = Plain String | Constructor Name | Variable TyVar

-- | Some types as source text, and the constructors that they name. In the text, @Type'.T3@ is the
-- fourth of those, and each variable ends in its number. A type that cannot be written is empty.
exactTypes :: [Type] -> ([Json], Json)
exactTypes types = (written, List (map original (reverse constructors)))
  where
    ((_, constructors, _), written) = mapAccumL write (emptyNameEnv :: NameEnv Int, [], (0 :: Int, Map.empty)) types
    write known whole = case splitAt maxPieces (pieces whole []) of
      (all', []) -> Text . concat <$> mapAccumL piece known all'
      _ -> (known, Text "")
    piece known (Plain words') = (known, words')
    piece known@(numbers, names, (next, variables)) (Constructor name) = case lookupNameEnv numbers name of
      Just number -> (known, "Type'.T" ++ show number)
      Nothing -> piece (extendNameEnv numbers name next, name : names, (next + 1, variables)) (Constructor name)
    piece known@(numbers, names, (next, variables)) (Variable variable) = case Map.lookup variable variables of
      Just number -> (known, stem variable ++ "'" ++ show number)
      Nothing -> piece (numbers, names, (next, Map.insert variable (Map.size variables) variables)) (Variable variable)
    stem variable = case filter (\c -> isAsciiLower c || isAsciiUpper c || isDigit c) (getOccString variable) of
      name@(first : _) | isAsciiLower first -> name
      _ -> "t"
    original name = List $ case nameModule_maybe name of
      Just home -> map Text [unitString (moduleUnit home), moduleNameString (moduleName home)] ++ occurrenceJson (getOccName name)
      Nothing -> map Text ["", ""] ++ occurrenceJson (getOccName name)

-- | Sharing lets a small module have a huge type.
maxPieces :: Int
maxPieces = 4000

pieces :: Type -> [Piece] -> [Piece]
pieces whole = case whole of
  TyVarTy variable -> (Variable variable :)
  AppTy function argument -> applied (pieces function) [argument]
  TyConApp con given
    | isCTupleTyConName (tyConName con) -> within (intercalate [Plain ", "] [pieces part [] | part <- given] ++)
    | otherwise -> applied (constructor con :) (filterOutInvisibleTypes con given)
  ForAllTy binder body -> within (plain "forall " . (Variable (binderVar binder) :) . plain ". " . pieces body)
  FunTy {ft_arg = from, ft_res = to}
    -- The signature keeps a tuple of constraints together, as its dictionary is.
    | takesConstraint whole -> within (within (pieces from . plain " :: Fun'.Constraint") . plain " => " . pieces to)
    | otherwise -> within (pieces from . plain " -> " . pieces to)
  LitTy (StrTyLit string) -> plain (show (unpackFS string))
  LitTy literal -> plain (literalText literal)
  CastTy inner _ -> pieces inner
  CoercionTy _ -> plain "_"
  where
    plain words' = (Plain words' :)
    within inner = plain "(" . inner . plain ")"
    applied function [] = function
    applied function arguments = within (function . foldr (\argument rest -> plain " " . pieces argument . rest) id arguments)
    constructor con
      | con == listTyCon = Plain "[]"
      | con == unrestrictedFunTyCon = Plain "(->)"
      | isBoxedTupleTyCon con, tyConArity con /= 1 = Plain ("(" ++ replicate (tyConArity con - 1) ',' ++ ")")
      | otherwise = Constructor (tyConName con)
