{-# LANGUAGE GADTs, ScopedTypeVariables #-}

-- | The programmer's local variables, for a module that is traced through GHC's dumps.
--
-- Scopes and uses come from the renamed syntax, which is still as it was written. Types and
-- uniques come from the type-checked syntax.
module FunGdb.Variables (variablesFacts) where

import Data.Data (Data, cast)
import Data.Maybe (mapMaybe)
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Scope (exactTypes)
import FunGdb.Syntax
import FunGdb.Types (typeJson)

data Fact = Bound Name Variable | Used Name SrcSpan

data Variable = Variable
  { scope :: SrcSpan
  , isParameter :: Bool
  , definition :: SrcSpan  -- ^ Of a variable that @let@ or @where@ defines by name.
  , function :: SrcSpan }

-- | The syntax around a node.
data Around = Around
  { inFunction :: SrcSpan  -- ^ All the clauses of the innermost named binding.
  , bindingScope :: SrcSpan  -- ^ The scope of a binding here. There is none at the top level.
  , isClause :: Bool }  -- ^ Whether a match here is a clause of the named binding.

-- | A list of @[the variable as .debug_fun has it, spans of its uses, uniques of its binders]@, and
-- their exact types.
variablesFacts :: [HsGroup GhcRn] -> TcGblEnv -> [(String, Json)]
variablesFacts groups env =
  [("variables", List (map fst rows)), ("exact", Object [("types", List exact), ("constructors", constructors)])]
  where
    rows =
      [ (List [record, List (spansOf name), List (map (Text . show) (uniquesOf name))], idType typed)
      | (name, variable) <- firstOfEach bound
      , Just typed <- [lookupNameEnv types name]
      , Just record <- [variableJson name (typeJson (tcg_mod env) (idType typed)) variable] ]
    (exact, constructors) = exactTypes (map snd rows)
    facts = search (Around noSrcSpan noSrcSpan False) groups []
    bound = [(name, variable) | Bound name variable <- facts]
    uses = collect [(name, place) | Used name place <- facts]
    spansOf name = map spanJson (mapMaybe realSpan (lookupWithDefaultUFM uses [] name))
    (ids, exports) = typeChecked (tcg_binds env)
    -- Where a generalised variable shares its name with the plain one, the later one is kept.
    types = mkNameEnv [(idName typed, typed) | typed <- ids ++ map fst exports]
    copies = collect [(idName general, getUnique plain) | (general, plain) <- exports]
    uniquesOf name = getUnique name : lookupWithDefaultUFM copies [] name

collect :: [(Name, a)] -> NameEnv [a]
collect pairs = extendNameEnvList_C (flip (++)) emptyNameEnv [(name, [value]) | (name, value) <- pairs]

-- | Keep the first of each name. GHC has some expressions twice: as written, and expanded.
firstOfEach :: [(Name, a)] -> [(Name, a)]
firstOfEach = go emptyNameSet
  where
    go _ [] = []
    go seen (pair@(name, _) : rest)
      | name `elemNameSet` seen = go seen rest
      | otherwise = pair : go (extendNameSet seen name) rest

variableJson :: Name -> Json -> Variable -> Maybe Json
variableJson name its variable = do
  place <- realSpan (scope variable)
  _ <- realSpan (nameSrcSpan name)
  pure $ List
    [ Text (getOccString name)
    , its
    , Text (unpackFS (srcSpanFile place))
    , spanJson place
    , Flag (isParameter variable)
    , maybe Null spanJson (realSpan (definition variable))
    , maybe (List (replicate 4 (Number 0))) spanJson (realSpan (function variable)) ]

search :: Data node => Around -> node -> Found Fact
search around node
  | Just (expression :: LHsExpr GhcRn) <- cast node = inExpression around expression
  | Just (binding :: LHsBind GhcRn) <- cast node = inBinding around binding
  | Just (match :: LMatch GhcRn (LHsExpr GhcRn)) <- cast node = inMatch around match
  | Just (GRHS _ guards body :: GRHS GhcRn (LHsExpr GhcRn)) <- cast node =
      inStatements around (getLocA body) guards . search around body
  | Just (statements :: [ExprLStmt GhcRn]) <- cast node = inStatements around noSrcSpan statements
  | otherwise = children (search around) node

inExpression :: Around -> LHsExpr GhcRn -> Found Fact
inExpression around expression = case usedName (unLoc expression) of
  Just name | isInternalName name -> (Used name place :)
  _ -> children (search around {bindingScope = place, isClause = False}) (unLoc expression)
  where place = getLocA expression

inBinding :: Around -> LHsBind GhcRn -> Found Fact
inBinding around binding = case unLoc binding of
  FunBind {fun_id = name, fun_matches = clauses} ->
    binds [unLoc name] (Variable (bindingScope around) False place (inFunction around))
      . search (Around place place True) clauses
  whole@PatBind {pat_lhs = bound} ->
    binds (patternNames bound) (inScope around (bindingScope around)) . within whole
  whole -> within whole
  where
    place = getLocA binding
    within = children (search around {bindingScope = place, isClause = False})

inMatch :: Around -> LMatch GhcRn (LHsExpr GhcRn) -> Found Fact
inMatch around match =
  binds (concatMap patternNames (outermost (m_pats (unLoc match)))) variable
    . children (search around {bindingScope = place, isClause = False}) (unLoc match)
  where
    place = getLocA match
    variable = (inScope around place) {isParameter = isClause around}

-- | A statement's variables are in scope in the later ones, and in what follows the statements.
inStatements :: Around -> SrcSpan -> [ExprLStmt GhcRn] -> Found Fact
inStatements around after statements = foldr (.) id (zipWith inStatement statements (drop 1 rests))
  where
    rests = scanr (joined . getLocA) after statements
    inStatement statement rest = case unLoc statement of
      LetStmt {} -> children (search around {bindingScope = joined place rest}) statement
      RecStmt {} -> bindsIn (joined place rest) . children (search around) statement
      _ -> bindsIn rest . children (search around) statement
      where
        place = getLocA statement
        bindsIn = binds (statementNames statement) . inScope around

-- | The span that covers two others. After a LINE pragma, they may be in different files.
joined :: SrcSpan -> SrcSpan -> SrcSpan
joined one other
  | isGoodSrcSpan one && srcSpanFileName_maybe one /= srcSpanFileName_maybe other = one
  | otherwise = combineSrcSpans one other

inScope :: Around -> SrcSpan -> Variable
inScope around place = Variable place False noSrcSpan (inFunction around)

binds :: [Name] -> Variable -> Found Fact
binds names variable = ([Bound name variable | name <- names, isInternalName name] ++)

-- | Every local variable, and each generalised one with the variable that its definition binds.
typeChecked :: LHsBinds GhcTc -> ([Id], [(Id, Id)])
typeChecked root = ([typed | Left typed <- found], [pair | Right pair <- found])
  where
    found = visit root []
    visit :: Data node => node -> Found (Either Id (Id, Id))
    visit node
      | Just (typed :: Id) <- cast node = if isInternalName (varName typed) then (Left typed :) else id
      | Just (ABE {abe_poly = general, abe_mono = plain} :: Export) <- cast node =
          (Right (general, plain) :)
      | Just (_ :: HsExpr GhcRn) <- cast node = id
      | Just (_ :: ExprLStmt GhcRn) <- cast node = id
      | otherwise = children visit node
