-- | Types and their declarations, in the form that docs/debug-fun.md gives.
module FunGdb.Types (declarationsJson, typeJson) where

import Data.List (isPrefixOf, stripPrefix)
import FunGdb.Compat
import FunGdb.Json

-- | A type as the source of a module would have it: with its synonyms, and without invisible arguments.
typeJson :: Module -> Type -> Json
typeJson home = typeJsonIn home emptyTidyEnv

typeJsonIn :: Module -> TidyEnv -> Type -> Json
typeJsonIn home env whole
  | null (drop maxParts (parts json [])) = json
  | otherwise = List [unknown]
  where
    json = List (applied home (tidyType (tidyVariablesOf env [whole]) whole))
    parts (List items) rest = foldr parts rest items
    parts leaf rest = leaf : rest

-- | Sharing lets a small module have a huge type.
maxParts :: Int
maxParts = 200

unknown :: Json
unknown = Text "_"

-- | A type's name, and then its arguments.
applied :: Module -> Type -> [Json]
applied home whole = case whole of
  TyVarTy variable -> [Text (getOccString variable)]
  AppTy function argument -> applied home function ++ arguments [argument]
  -- No record declares a library's synonym, such as the Key that is an Int.
  TyConApp con [] | Just meaning@(TyConApp _ []) <- synTyConRhs_maybe con, isForeign con -> applied home meaning
  TyConApp con given -> Text (tyConText con) : arguments (filterOutInvisibleTypes con given)
  ForAllTy _ body -> applied home body
  FunTy {ft_arg = from, ft_res = to} ->
    Text (if takesConstraint whole then "=>" else "->") : arguments [from, to]
  LitTy literal -> [Text (literalText literal)]
  CastTy inner _ -> applied home inner
  CoercionTy _ -> [unknown]
  where
    arguments = map (List . applied home)
    isForeign con = case nameModule_maybe (tyConName con) of
      Just defining -> moduleUnit defining /= moduleUnit home && tyConArity con == 0 && tyConText con /= "GHC.IO.FilePath"
      Nothing -> False

-- | The name that @type_name@ in names/types.py gives: qualified, unless it is built in.
tyConText :: TyCon -> String
tyConText con
  | con == listTyCon = "[]"
  | isUnboxedTupleTyCon con = "(#" ++ commas (tyConArity con `div` 2) ++ "#)"
  | isBoxedTupleTyCon con || isCTupleTyConName (tyConName con), tyConArity con /= 1 =
      "(" ++ commas (tyConArity con) ++ ")"
  | name `elem` builtIn, any (`isPrefixOf` home) ["GHC.", "Data.Either"] = name
  | otherwise = home ++ "." ++ name
  where
    commas arity = replicate (arity - 1) ','
    name = getOccString con
    home = maybe "" (familiar . moduleNameString . moduleName) (nameModule_maybe (tyConName con))

builtIn :: [String]
builtIn = concatMap words
  [ "Addr# Array# Bool ByteArray# String Char# Char Double# Double Float# Float FUN Int# Int Int8#"
  , "Int8 Int16# Int16 Int32# Int32 Int64# Int64 Integer Natural Maybe Weak# MutableArray#"
  , "MutableByteArray# Ordering MVar# Ratio Rational RealWorld StablePtr State# MutVar# IO Word#"
  , "Word Word8# Word8 Word16# Word16 Word32# Word32 Word64# Word64 ThreadId# Ptr FunPtr TVar#"
  , "Either Void NonEmpty" ]

-- | The name under which users import a module of ghc-internal.
familiar :: String -> String
familiar name = case stripPrefix "GHC.Internal." name of
  Nothing -> name
  Just rest
    | Just number <- stripPrefix "Bignum." rest -> "GHC.Num." ++ number
    | takeWhile (/= '.') rest `elem` roots -> rest
    | otherwise -> "GHC." ++ rest
  where roots = words "Control Data Debug Foreign Numeric System Text Type Unsafe"

-- | The module's data types, newtypes and synonyms.
declarationsJson :: TcGblEnv -> Json
declarationsJson env = List
  [ declaration env con
  | con <- tcg_tcs env
  , isTypeSynonymTyCon con || (isAlgTyCon con && not (isClassTyCon con || isFamInstTyCon con)) ]

declaration :: TcGblEnv -> TyCon -> Json
declaration env con = List
  [ Text form
  , Text (getOccString con)
  , List [Text (getOccString (tidyTyCoVarOcc names parameter)) | parameter <- parameters]
  , List (map (constructor env names) (tyConDataCons con))
  , maybe Null (typeJsonIn (tcg_mod env) names) (synTyConRhs_maybe con) ]
  where
    form | isTypeSynonymTyCon con = "type"
         | isNewTyCon con = "newtype"
         | otherwise = "data"
    parameters = tyConVisibleTyVars con
    names = tidyVariablesOf emptyTidyEnv (mkTyVarTys (tyConTyVars con))

-- | A constructor, with each field as it is really stored. Its dictionaries are fields too.
constructor :: TcGblEnv -> TidyEnv -> DataCon -> Json
constructor env outer con = List
  [ Text (getOccString con)
  , List (map dictionary dictionaries ++ zipWith3 field labels fields (dataConImplBangs con))
  , Flag (dataConIsInfix con)
  , Number (precedenceOf (lookupFixity (tcg_fix_env env) (dataConName con))) ]
  where
    (_, _, _, context, declared, _) = dataConFullSig con
    -- A constructor in GADT syntax has variables of its own.
    parameters = mkTyVarTys (tyConTyVars (dataConTyCon con))
    own = substTyWithUnchecked (dataConUnivTyVars con) parameters
    (dictionaries, fields) = (map own context, map (own . scaledThing) declared)
    names = tidyVariablesOf outer (dictionaries ++ fields)
    labels = fieldLabels con ++ repeat ""
    dictionary constraint =
      List [Text "", List [Text "=>", typeJsonIn (tcg_mod env) names constraint], Flag False, Flag False]
    field label stored bang =
      List [Text label, typeJsonIn (tcg_mod env) names stored, Flag (isBanged bang), Flag (isStoredInline bang)]

isStoredInline :: HsImplBang -> Bool
isStoredInline HsUnpack {} = True
isStoredInline _ = False
