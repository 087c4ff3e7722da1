{-# LANGUAGE GADTs #-}
{-# LANGUAGE RankNTypes #-}
{-# LANGUAGE ScopedTypeVariables #-}
{-# LANGUAGE TypeOperators #-}

-- | The first half of the debug build: finds the places and the variables in a type-checked module,
-- and puts ticks there. A tick lists only the variables that are new, so the work stays linear.
module FunGdb.Sites (Sites, markSites) where

import Control.Monad (forM)
import Data.Data (Data, cast, eqT, gmapM, (:~:) (Refl))
import Data.Foldable (toList)
import Data.IORef
import qualified Data.IntMap.Strict as IntMap
import Data.List (mapAccumL, partition, transpose)
import Data.Maybe (fromMaybe, isJust)
import FunGdb.Compat
import FunGdb.Places
import FunGdb.Shapes

type Expression = LHsExpr GhcTc
type Matches = MatchGroup GhcTc Expression

-- | What is around a piece of syntax.
data Around = Around
  { found :: IORef Sites
  , parent :: Maybe (Int, RealSrcSpan)
  , scope :: Int
  , fresh :: [(Int, Id)]  -- ^ The variables that no tick has named yet.
  , inTail :: Bool
  }

markSites :: TcGblEnv -> IO (TcGblEnv, Sites)
markSites env = do
  sites <- newIORef (Sites IntMap.empty (IntMap.singleton 0 (Scope Nothing [] [])) IntMap.empty)
  binds <- walk (Around sites Nothing 0 [] False) (tcg_binds env)
  -- The desugarer would inline a function that is called once, and lose its arguments. An unused one
  -- is kept for expressions, unless it may call C that does not link.
  let used = findUses (tcg_dus env) emptyNameSet
      isKept name = name `elemNameSet` used || (isAllLinked && not (isDerivedOccName (getOccName name)))
      isAllLinked = all (`elemNameSet` used) imported
      imported = [idName (unLoc name) | L _ ForeignImport {fd_name = name} <- tcg_fords env]
  modifyIORef (tcg_keep env) (`extendNameSetList` filter isKept (map idName (bindingIds binds) ++ imported))
  (,) env {tcg_binds = binds} <$> readIORef sites

-- * Recording

numbered :: Around -> (Sites -> IntMap.IntMap a) -> (Sites -> IntMap.IntMap a -> Sites) -> a -> IO Int
numbered around get set item = do
  sites <- readIORef (found around)
  let number = maybe 0 ((+ 1) . fst) (IntMap.lookupMax (get sites))
  writeIORef (found around) $! set sites (IntMap.insert number item (get sites))
  pure number

newVariable :: Around -> Variable -> IO Int
newVariable around = numbered around variables (\sites new -> sites {variables = new})

newScope :: Around -> [Int] -> [String] -> IO Around
newScope around [] [] = pure around
newScope around own names = do
  number <- numbered around scopes (\sites new -> sites {scopes = new}) (Scope (Just (scope around)) own names)
  pure around {scope = number}

-- | Returns the place's number, and what is around its parts.
newPlace :: Around -> Purpose -> Maybe Signature -> RealSrcSpan -> IO (Int, Around)
newPlace around why its at = do
  let place = Place why at (fst <$> parent around) (scope around) (isOnNewLine around at) (inTail around) its
  number <- numbered around places (\sites new -> sites {places = new}) place
  pure (number, around {parent = Just (number, at), fresh = []})

isOnNewLine :: Around -> RealSrcSpan -> Bool
isOnNewLine around at = fmap (srcSpanStartLine . snd) (parent around) /= Just (srcSpanStartLine at)

isShown :: Id -> Bool
isShown name = not (isSystemName (idName name) || isWorld (idType name)) && isGoodSrcSpan (getSrcSpan name)

numberVariables :: Around -> (Id -> Bool) -> [Id] -> IO [(Int, Id)]
numberVariables around isArgument names = forM (filter isShown names) $ \name -> do
  number <- newVariable around (Variable (getOccString name) (idType name) (isArgument name))
  pure (number, name)

declare :: Around -> [Id] -> IO Around
declare around names = do
  new <- numberVariables around (const False) names
  (\inner -> inner {fresh = new ++ fresh around}) <$> newScope around (map fst new) []

-- | The variables that a tick can name. GHC may put a literal in the place of an unboxed one.
pointers, numbers :: Around -> [(Int, Id)]
pointers around = filter (isPointer . idType . snd) (fresh around)
numbers around = filter (isJust . boxOf . idType . snd) (fresh around)

-- | The tick takes the expression's span, by which @-fhpc@ counts it.
ticked :: Marker -> [Id] -> Expression -> Expression
ticked marker names inner = tickExpression (markerTick marker names) inner <$ inner

withPointers :: Around -> Expression -> Expression
withPointers around inner = foldr (\(number, name) -> ticked (Binds number) [name]) inner (pointers around)

-- | Name the fresh variables around an expression, with a box for each unboxed one.
withVariables :: Around -> Expression -> IO Expression
withVariables around inner = foldr (=<<) (pure (withPointers around inner))
  [boxed number (mkCoreConApps box [Var name]) | (number, name) <- numbers around, Just box <- [boxOf (idType name)]]
  where
    boxed number value body = do
      box <- (\unique -> localId unique "box" (exprType value)) <$> newUniqueIO
      let evidence = WpLet (EvBinds (unitBag (mkGivenEvBind box (EvExpr value))))
      pure (mkHsWrap evidence <$> ticked (Binds number) [box] body)

-- * The walk

walk :: forall a. Data a => Around -> a -> IO a
walk around node
  | Just Refl <- eqT :: Maybe (a :~: Expression) = operand around node
  | Just Refl <- eqT :: Maybe (a :~: HsExpr GhcTc) = parts around node
  -- A default method or a specialisation would be copied before its ticks become probes.
  | Just Refl <- eqT :: Maybe (a :~: TcSpecPrags) = pure (SpecPrags [])
  | isOpaque node = pure node
  | Just Refl <- eqT :: Maybe (a :~: LHsBind GhcTc) = binding around {fresh = []} node
  | Just Refl <- eqT :: Maybe (a :~: [ExprLStmt GhcTc]) = statements around {inTail = False} Operand node
  | otherwise = gmapM (walk around) node

-- | Treat the children of one type in a special way, and walk the others.
children :: forall a b. (Data a, Data b) => Around -> (b -> IO b) -> a -> IO a
children around special = gmapM $ \child -> case cast child of
  Just wanted -> fromMaybe child . cast <$> special wanted
  Nothing -> walk around child

-- | An expression that always has a place.
site :: Purpose -> Around -> Expression -> IO Expression
site why around whole@(L at inner) = case spanOf whole of
  Nothing -> withVariables around . L at =<< parts around {fresh = []} inner
  Just real -> do
    (number, inside) <- newPlace around why Nothing real
    body <- parts inside inner
    -- Coverage counts an expression by its span, so only one of these may have it.
    withVariables around (ticked (At number) [] (L at body))

-- | A part of an expression, which has a place if it is worked out apart from the whole.
operand :: Around -> Expression -> IO Expression
operand outer whole@(L at inner)
  | isAtom inner = do
      mapM_ (newPlace around Operand Nothing) (filter (isOnNewLine around) (maybe [] pure (spanOf whole)))
      withVariables around whole
  | bareForm inner `elem` ["HsLam", "HsLamCase"] = withVariables around . L at =<< parts around {fresh = []} inner
  | otherwise = site Operand around whole
  where around = outer {inTail = False}

-- | A part that is worked out at once. A tick would hide it from GHC's check of patterns.
immediate :: Around -> Expression -> IO Expression
immediate around whole
  | maybe False (isOnNewLine around) (spanOf whole) = operand around whole
  | otherwise = traverse (parts around {inTail = False}) whole

parts :: Around -> HsExpr GhcTc -> IO (HsExpr GhcTc)
parts around whole
  | Just statement <- expandedStatement whole = expansion around statement whole
  | isQuoted whole = pure whole
  | form whole `elem` ["HsApp", "OpApp"], inTail around, wrapsLambda whole = toLambda whole
  | otherwise = case (form whole, whole) of
      (_, HsApp x function argument) -> HsApp x <$> applied function <*> operand around argument
      (_, HsDo x flavour body) | form flavour `notElem` ["ListComp", "MonadComp"] ->
        HsDo x flavour <$> traverse (statements around Statement) body
      (_, HsCase x subject matches) -> HsCase x <$> immediate around subject <*> alternatives Alternative around matches
      (_, HsIf x condition yes no) -> HsIf x <$> immediate around condition <*> site Body around yes <*> site Body around no
      (_, HsMultiIf x branches) -> HsMultiIf x <$> mapM (traverse (guarded Nothing around)) branches
      ("HsLet", _) -> local around (site Body) whole
      (name, _)
        | name `elem` ["HsLam", "HsLamCase"] -> children around (alternatives Lambda around) whole
        | name `elem` ["HsPar", "ExprWithTySig", "HsAppType", "HsPragE"] -> children around (traverse (parts around) :: Expression -> IO Expression) whole
        | otherwise -> gmapM (walk around) whole
  where
    applied function
      | isAtom (unLoc function) = operand around function
      | otherwise = traverse (parts around {inTail = False}) function
    toLambda = children around (traverse unwrapped :: Expression -> IO Expression) :: HsExpr GhcTc -> IO (HsExpr GhcTc)
    unwrapped part
      | form part `elem` ["HsLam", "HsLamCase"] = children around (alternatives Wrapped around {inTail = False}) part
      | form part == "HsPar" = toLambda part
      | form part == "XExpr", bareForm part `elem` ["HsLam", "HsLamCase"] = wrapped unwrapped part
      | otherwise = parts around {inTail = False} part

-- | A @let@ expression.
local :: Around -> (Around -> Expression -> IO Expression) -> HsExpr GhcTc -> IO (HsExpr GhcTc)
local around body whole = do
  inner <- declare around (concatMap localIds (within 2 whole))
  children inner (body inner) whole

-- | One statement of an expanded @do@ block, with the rest of the block within it.
expansion :: Around -> ExprLStmt GhcRn -> HsExpr GhcTc -> IO (HsExpr GhcTc)
expansion around statement = gmapM (children around expanded)
  where
    expanded whole = case (form (unLoc statement), statementBody statement) of
      ("LastStmt", Just at) -> unLoc <$> site Statement around (L (noAnnSrcSpan (realToSrcSpan at)) whole)
      ("LetStmt", _) -> local around (traverse . parts) whole
      (_, at) -> operation at whole
    later = around {fresh = numbers around}
    operation at whole = case whole of
      HsApp x function argument
        | isJust at, spanOf argument == at, isAtom (unLoc function) ->
            HsApp x function <$> site Statement around {inTail = False} argument
        | otherwise -> HsApp x <$> traverse (operation at) function <*> traverse rest argument
      _ | form whole == "XExpr", not (isAtom whole) -> wrapped (operation at) whole
        | otherwise -> parts later whole
    rest whole
      | isJust (expandedStatement whole) = parts later whole
      | form whole == "HsLam" = children later (onMatches continuation) whole
      | form whole == "XExpr" = wrapped rest whole
      | form whole == "HsPar" = children later (traverse rest :: Expression -> IO Expression) whole
      | otherwise = parts later whole
    continuation match = do
      inner <- declare later (patternIds (matchPatterns match))
      marked <- forM (grhssGRHSs (m_grhss match)) . traverse $ \side -> case side of
        GRHS x guards body -> GRHS x guards <$> traverse (parts inner) body
      pure match {m_grhss = (m_grhss match) {grhssGRHSs = marked}}

-- | Change the expression within what the type checker put around it.
wrapped :: forall a. Data a => (HsExpr GhcTc -> IO (HsExpr GhcTc)) -> a -> IO a
wrapped change = gmapM $ \child -> case cast child of
  Just inner -> fromMaybe child . cast <$> change inner
  Nothing | isOpaque child -> pure child
          | otherwise -> wrapped change child

-- | The statements of a @do@ block, or those of a comprehension, whose expressions are operands.
statements :: Around -> Purpose -> [ExprLStmt GhcTc] -> IO [ExprLStmt GhcTc]
statements _ _ [] = pure []
statements around why (L at statement : rest) = case form statement of
  "LetStmt" -> do
    inner <- declare around bound
    (:) . L at <$> gmapM (walk inner) statement <*> statements inner why rest
  name
    | name `elem` ["BindStmt", "BodyStmt", "LastStmt"] -> do
        let here = around {inTail = inTail around && null rest}
        marked <- children here (if why == Statement then site why here else operand here) statement
        (L at marked :) <$> following around {fresh = numbers around} bound
    | otherwise -> do
        let nested = children around {fresh = []} (statements around {fresh = [], inTail = False} why)
        marked <- if name == "RecStmt" then nested statement else gmapM (walk around {fresh = []}) statement
        -- After `then group`, the same variables have other types.
        (L at marked :) <$> following around (if name == "TransStmt" then [] else bound)
  where
    bound = statementIds (L at statement)
    following after names = declare after names >>= \inner -> statements inner why rest

-- * Bindings and patterns

binding :: Around -> LHsBind GhcTc -> IO (LHsBind GhcTc)
binding outer whole@(L at bind) = L at <$> case (bind, realSpan (getLocA whole)) of
  (FunBind {fun_id = name, fun_matches = matches}, Just real) | not (isByCompiler matches) -> do
    around <- hiding [unLoc name]
    if matchGroupArity matches > 0
      then do
        (number, marked) <- equations around (idType (unLoc name)) real matches
        pure (tickBinding (markerTick (Called number) []) bind {fun_matches = marked})
      else (\new -> bind {fun_matches = new}) <$> withoutPatterns around (idType (unLoc name)) real matches
  (FunBind {fun_matches = matches}, _) | isJust (parent outer) ->
    (\new -> bind {fun_matches = new}) <$> alternatives Alternative outer matches
  (PatBind {pat_lhs = names, pat_rhs = body}, Just real) -> do
    around <- hiding (patternIds [names])
    (\new -> bind {pat_rhs = new}) <$> sides (Just (Value, Nothing, real)) around body
  _ | form bind `elem` ["AbsBinds", "XHsBindsLR"] -> gmapM (walk outer) bind
    | otherwise -> pure bind
  where
    hiding names = newScope outer {inTail = True} [] [getOccString name | isJust (parent outer), name <- names]

-- | The equations of a function, and the number of its entry.
equations :: Around -> Type -> RealSrcSpan -> Matches -> IO (Int, Matches)
equations around whole at matches = do
  let written = unLoc (mg_alts matches)
      patterns = map (matchPatterns . unLoc) written
  positions <- mapM (positional around) (zip [1 ..] (concatMap (map patternType) (take 1 patterns)))
  bound <- forM patterns . mapM $ \argument -> do
    own <- numberVariables around (`notElem` wildcardNames (unLoc argument)) (patternIds [argument])
    pure (partition ((`elem` wholeNames (unLoc argument)) . snd) own)
  -- A name for a whole argument is stored at the entry, and needs no tick.
  let arguments = zipWith (:) positions (map (concatMap (map fst . fst)) (transpose bound))
  (number, inside) <- newPlace around Entry (Just (Signature arguments (resultAfter arguments whole))) at
  marked <- forM (zip written bound) $ \(match, own) -> do
    let listed position (names, others) = [position | null names] ++ map fst (names ++ others)
    inner <- newScope inside (concat (zipWith listed positions own)) []
    matched Equation inner {fresh = concatMap snd own} match
  pure (number, matches {mg_alts = marked <$ mg_alts matches})

withoutPatterns :: Around -> Type -> RealSrcSpan -> Matches -> IO Matches
withoutPatterns around whole at matches = do
  arguments <- mapM (positional around) (zip [1 ..] (pointFreeArguments whole matches))
  inner <- newScope around arguments []
  let heading = (Value, Just (Signature (map pure arguments) (resultAfter arguments whole)), at)
  flip onMatches matches $ \match -> (\new -> match {m_grhss = new}) <$> sides (Just heading) inner (m_grhss match)

-- | What is left of a function's type after an argument for each element.
resultAfter :: [a] -> Type -> Type
resultAfter arguments whole = foldl (\rest _ -> maybe rest snd (splitFunction rest)) whole arguments

-- | The variable for an argument that has no name of its own.
positional :: Around -> (Int, Type) -> IO Int
positional around (position, argument) = newVariable around (Variable ("arg" ++ show position) argument True)

-- | The arguments of a function that is defined without any: as many as its signature shows.
pointFreeArguments :: Type -> Matches -> [Type]
pointFreeArguments whole matches
  | [match] <- unLoc (mg_alts matches), [L _ (GRHS _ [] _)] <- toList (grhssGRHSs (m_grhss (unLoc match))) =
      case written whole of
        [] -> [argument | Just (argument, _) <- [splitFunction whole]]
        arguments -> arguments
  | otherwise = []
  where
    written rest@FunTy {ft_arg = from, ft_res = to} | not (takesConstraint rest) = from : written to
    written _ = []

onMatches :: (Match GhcTc Expression -> IO (Match GhcTc Expression)) -> Matches -> IO Matches
onMatches change matches = (\new -> matches {mg_alts = new}) <$> traverse (mapM (traverse change)) (mg_alts matches)

-- | The alternatives of a @case@ or a lambda.
alternatives :: Purpose -> Around -> Matches -> IO Matches
alternatives why around matches
  | isByCompiler matches = onMatches generated matches
  | otherwise = (\new -> matches {mg_alts = new}) <$> traverse (mapM written) (mg_alts matches)
  where
    written match = declare around (patternIds (matchPatterns (unLoc match))) >>= \inner -> matched why inner match
    generated match = (\new -> match {m_grhss = new}) <$> gmapM (walk around) (m_grhss match)

matched :: Purpose -> Around -> LMatch GhcTc Expression -> IO (LMatch GhcTc Expression)
matched why around whole = forM whole $ \match ->
  (\new -> match {m_grhss = new}) <$> sides ((,,) why Nothing <$> realSpan (getLocA whole)) around (m_grhss match)

-- | Right-hand sides with their @where@. The head's tick goes before the first of them.
sides :: Maybe (Purpose, Maybe Signature, RealSrcSpan) -> Around -> GRHSs GhcTc Expression -> IO (GRHSs GhcTc Expression)
sides heading outer whole = do
  around <- declare outer (concatMap localIds (within 2 (Just (grhssLocalBinds whole))))
  (marker, inside) <- case heading of
    Just (why, its, at) -> do
      (number, inner) <- newPlace around why its at
      pure (Just (At number), inner {inTail = inTail around || why `elem` [Lambda, Wrapped]})
    Nothing -> pure (Nothing, around)
  binds <- walk inside (grhssLocalBinds whole)
  let first = guarded marker inside {fresh = fresh around}
      others = guarded Nothing inside {fresh = numbers around}
  marked <- sequence (snd (mapAccumL (\mark side -> (others, traverse mark side)) first (grhssGRHSs whole)))
  pure whole {grhssLocalBinds = binds, grhssGRHSs = marked}

guarded :: Maybe Marker -> Around -> GRHS GhcTc Expression -> IO (GRHS GhcTc Expression)
guarded heading around (GRHS x [] body) =
  GRHS x [] <$> (withVariables around . headed heading =<< site Body around {fresh = []} body)
guarded heading outer (GRHS x guards body) = do
  (marked, inside) <- go heading True outer guards
  GRHS x marked <$> site Body inside body
  where
    go _ _ around [] = pure ([], around)
    go before isFirst around (guard@(L at statement) : rest) = do
      -- The desugarer puts the ticks of a guard that is just `True` around all that follows it.
      (ticks, inside) <- case realSpan (getLocA guard) of
        Just real | isFirst || isOnNewLine around real -> do
          (number, inner) <- newPlace around Guard Nothing real
          pure (headed before . ticked (At number) [], inner)
        _ -> pure (headed before, around)
      let (boxable, named) = partition (isJust . boxOf . idType . snd) (fresh around)
          inserted = [trueGuard (withPointers around . ticks) | fmap fst (parent inside) /= fmap fst (parent around) || isJust before || not (null named)]
      after <- declare inside {fresh = boxable} (statementIds guard)
      let tested = (if form statement == "LetStmt" then after else inside) {fresh = [], inTail = False}
      marked <- children tested (traverse (parts tested) :: Expression -> IO Expression) statement
      (others, final) <- go Nothing False after rest
      pure (inserted ++ L at marked : others, final)

headed :: Maybe Marker -> Expression -> Expression
headed = maybe id (`ticked` [])
