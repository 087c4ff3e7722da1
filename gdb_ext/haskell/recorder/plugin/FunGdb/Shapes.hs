{-# LANGUAGE ScopedTypeVariables #-}

-- | Questions about type-checked syntax. They go by the names of constructors, whose fields change
-- with every series of GHC.
module FunGdb.Shapes
  ( form, within, isOpaque, bare, bareForm, isAtom, isQuoted, isByCompiler, spanOf
  , wrapsLambda, expandedStatement, statementBody, wholeNames, wildcardNames
  ) where

import Data.Data (Data, Typeable, cast, gmapQ, showConstr, toConstr, typeOf, typeRepTyCon)
import qualified Data.Data as Data
import Data.Maybe (listToMaybe)
import FunGdb.Compat

form :: Data a => a -> String
form = showConstr . toConstr

-- | The nearest descendants that have a type, at most so many levels down.
within :: (Data a, Typeable b) => Int -> a -> [b]
within levels = concat . gmapQ nearest
  where
    nearest :: (Data c, Typeable b) => c -> [b]
    nearest child = case cast child of
      Just wanted -> [wanted]
      Nothing | levels > 1, not (isOpaque child) -> within (levels - 1) child
      _ -> []

-- | Whether a node has no expression of the program within it.
isOpaque :: Data a => a -> Bool
isOpaque node = kind `elem` opaque || Data.tyConModule (typeRepTyCon kind) == "GHC.Parser.Annotation"
  where kind = typeOf node

opaque :: [Data.TypeRep]
opaque =
  [ typeOf (undefined :: SrcSpan), typeOf (undefined :: Id), typeOf (undefined :: Type)
  , typeOf (undefined :: HsWrapper), typeOf (undefined :: TcEvBinds), typeOf (undefined :: Pat GhcTc)
  , typeOf (undefined :: HsExpr GhcRn), typeOf (undefined :: ExprLStmt GhcRn)
  , typeOf (undefined :: HsType GhcRn), typeOf (undefined :: SyntaxExpr GhcTc)
  , typeOf (undefined :: PatSynBind GhcTc GhcTc), typeOf (undefined :: TcSpecPrags)
  , typeOf (undefined :: HsLit GhcTc), typeOf (undefined :: HsOverLit GhcTc), typeOf "" ]

spanOf :: LHsExpr GhcTc -> Maybe RealSrcSpan
spanOf = realSpan . getLocA

-- | An expression without its parentheses, its signature, and what the type checker put around it.
bare :: HsExpr GhcTc -> HsExpr GhcTc
bare whole
  | form whole `elem` ["HsPar", "ExprWithTySig", "HsAppType", "HsPragE"]
  , [inner :: LHsExpr GhcTc] <- within 1 whole = bare (unLoc inner)
  | form whole == "XExpr", null (expandedStatement whole), [inner] <- within 3 whole = bare inner
  | otherwise = whole

bareForm :: HsExpr GhcTc -> String
bareForm = form . bare

-- | Whether an expression has no parts that run. To mark one would make a thunk of it.
isAtom :: HsExpr GhcTc -> Bool
isAtom whole = case bareForm whole of
  "XExpr" -> any (`elem` ["ConLikeTc", "HsRecSelTc"]) (gmapQ form (bare whole))
  "NegApp" -> all (isAtom . unLoc) (within 1 (bare whole) :: [LHsExpr GhcTc])
  other -> other `elem` words "HsVar HsConLikeOut HsRecFld HsRecSel HsLit HsOverLit HsIPVar HsUnboundVar HsHole"

-- | Whether an expression's parts are not run where they stand, or must not use local variables.
isQuoted :: HsExpr GhcTc -> Bool
isQuoted whole = form whole `elem` words "HsProc HsStatic HsTcBracketOut HsTypedBracket HsUntypedBracket"

-- | Whether GHC wrote some equations, as for a derived instance or a record update.
isByCompiler :: MatchGroup GhcTc (LHsExpr GhcTc) -> Bool
isByCompiler matches = "Generated" `elem` [form origin | origin :: Origin <- within 2 matches]

-- | Whether an expression is like @Parser $ \\input -> ...@, and so is just that lambda at run time.
wrapsLambda :: HsExpr GhcTc -> Bool
wrapsLambda whole = case filter (not . isDollar) (spine whole) of
  [wrapper, argument] -> bareForm argument `elem` ["HsLam", "HsLamCase"] && isNewtype wrapper
  _ -> False
  where
    spine part
      | bareForm part `elem` ["HsApp", "OpApp"] = concat [spine (unLoc inner) | inner :: LHsExpr GhcTc <- within 1 (bare part)]
      | otherwise = [bare part]
    isDollar part = form part == "HsVar" && [getOccString name | name :: Id <- within 2 part] == ["$"]
    isNewtype part = isAtom part && or [isNewTyCon (dataConTyCon con) | RealDataCon con <- within 2 part]

-- | The statement that an expression was made from. From 9.10 on, @do@ is expanded before it is checked.
expandedStatement :: HsExpr GhcTc -> Maybe (ExprLStmt GhcRn)
expandedStatement whole
  | form whole == "XExpr" = listToMaybe (concat (gmapQ (concat . gmapQ original) whole))
  | otherwise = Nothing
  where
    original :: Data a => a -> [ExprLStmt GhcRn]
    original thing = if not (isOpaque thing) && form thing == "OrigStmt" then within 1 thing else []

statementBody :: ExprLStmt GhcRn -> Maybe RealSrcSpan
statementBody statement =
  listToMaybe (within 1 (unLoc statement)) >>= \(body :: LHsExpr GhcRn) -> realSpan (getLocA body)

-- | The variables that a pattern binds to the whole of its value.
wholeNames :: Pat GhcTc -> [Id]
wholeNames whole = case form whole of
  "VarPat" -> own
  "AsPat" -> own ++ inner
  other | other `elem` ["ParPat", "BangPat", "SigPat"] -> inner
  _ -> []
  where
    own = [unLoc name | name :: LIdP GhcTc <- within 1 whole]
    inner = concat [wholeNames (unLoc part) | part :: LPat GhcTc <- within 1 whole]

-- | The variables that @{..}@ binds within a pattern.
wildcardNames :: Pat GhcTc -> [Id]
wildcardNames whole = concatMap (wildcardNames . unLoc) parts ++ concatMap filledIn (within 2 whole)
  where
    parts = within 24 whole :: [LPat GhcTc]
    filledIn (fields :: HsRecFields GhcTc (LPat GhcTc)) = case writtenFields fields of
      Just written -> patternIds (concatMap (within 2) (drop written (rec_flds fields)))
      Nothing -> []
