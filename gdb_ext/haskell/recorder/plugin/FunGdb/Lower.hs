-- | The second half of the debug build: turns the ticks that "FunGdb.Sites" left into probes.
--
-- An expression @e@ at a site becomes @probe site node (\\node -> e)@. That forces nothing, and a tail
-- call stays one. Places that follow each other with nothing evaluated in between share a site.
module FunGdb.Lower (lowerSites, probeFlags) where

import Control.Monad (foldM, forM)
import Data.IORef
import Data.IntMap.Strict (IntMap, (!))
import qualified Data.IntMap.Strict as IntMap
import qualified Data.List as List
import Data.Maybe (isJust, isNothing)
import FunGdb.Calls
import FunGdb.Compat
import FunGdb.Json
import FunGdb.Nodes
import FunGdb.Places
import FunGdb.PointFree
import FunGdb.Results
import FunGdb.Scope (exactTypes)

-- | A stub's label is local to its module, so no other module may inline code that has a probe.
probeFlags :: DynFlags -> DynFlags
probeFlags flags = List.foldl' gopt_unset (gopt_set flags Opt_OmitInterfacePragmas)
  [Opt_ExposeAllUnfoldings, Opt_DoLambdaEtaExpansion, Opt_FullLaziness, Opt_CSE]

-- | What holds for the whole module.
data Whole = Whole
  { sites :: Sites
  , recorded :: Recorded
  , probes :: IORef (Int, IntMap Json)
  , named :: VarSet  -- ^ The variables that ticks name.
  , used :: VarSet  -- ^ The variables that the program itself uses.
  , topLevel :: VarSet
  , constants :: IntMap [(Int, Id)]  -- ^ By scope: its variables that are only names for constants.
  }

data Position
  = Lazy  -- ^ The expression is allocated, and so a probe makes a thunk of it.
  | Strict  -- ^ It is evaluated for a @case@.
  | Tail
  deriving Eq

data Context = Context
  { whole :: Whole
  , chain :: Chain
  , position :: Position
  , lambdas :: [Id]  -- ^ The binders of the lambdas directly around, innermost first.
  , queued :: [Int]  -- ^ The places that the next probe also stands for, innermost first.
  , queuedKind :: ActionKind
  , isEntered :: Bool  -- ^ Whether the call of a queued entry has its mark already.
  }

lowerSites :: Sites -> ModGuts -> CoreM (ModGuts, Json)
lowerSites found guts = do
  nodes <- liftIO newRecorded
  made <- liftIO (newIORef (0, IntMap.empty))
  let top = mkVarSet (bindersOfBinds (mg_binds guts))
      (ticks, uses) = List.foldl' survey ([], emptyVarSet) (concatMap rhssOfBind (mg_binds guts))
      isConstant name = (isGlobalId name || name `elemVarSet` top) && (isConLikeId name || isFunTy (dropForAlls (idType name)))
      aliases = IntMap.fromList [(number, name) | (number, name) <- ticks, isConstant name, canPass name]
      known = Whole found nodes made (mkVarSet (map snd ticks)) uses top inScope
      inScope = fmap (\scope -> own scope ++ maybe [] (inScope !) (outerScope scope)) (scopes found)
      own scope = [(number, name) | number <- declared scope, Just name <- [IntMap.lookup number aliases]]
  binds <- mapM (lowerBind (Context known emptyChain Lazy [] [] NoAction False)) (mg_binds guts)
  facts <- liftIO (nodesJson nodes)
  (_, rows) <- liftIO (readIORef made)
  given <- liftIO (recordedGivens nodes)
  pure (guts {mg_binds = binds}, Object (("probes", List (IntMap.elems rows)) : ("exact", exactJson found given) : sitesJson (mg_module guts) found ++ facts))

-- | The exact type of each variable, @[node, position, constraint]@ for each dictionary, and
-- @[place, type]@ for the result of each binding.
exactJson :: Sites -> [(Int, Int, Type)] -> Json
exactJson found given = Object
  [ ("types", List own), ("givens", List (zipWith row given constraints))
  , ("results", List (zipWith (\(place, _) its -> List [Number place, its]) results returned)), ("constructors", constructors) ]
  where
    (written, constructors) = exactTypes (map variableType (IntMap.elems (variables found)) ++ [its | (_, _, its) <- given] ++ map snd results)
    (own, (constraints, returned)) = splitAt (length given) <$> splitAt (IntMap.size (variables found)) written
    row (node, slot, _) constraint = List [Number node, Number slot, constraint]
    results = [(number, final) | (number, place) <- IntMap.toList (places found), Just (Signature _ its) <- [signature place], final <- finalType its]
    finalType its = case outcome its of
      Pointer final -> [final]
      Unknown | isTyVarTy its -> [its]
      _ -> []

-- | Collect the variables that ticks name, and those that are really used.
survey :: ([(Int, Id)], VarSet) -> CoreExpr -> ([(Int, Id)], VarSet)
survey sofar@(ticks, uses) expression = uses `seq` case expression of
  Var name | isLocalId name -> (ticks, extendVarSet uses name)
  Tick tick body | Just (Binds number, [name]) <- markerOf tick -> survey ((number, name) : ticks, uses) body
  _ -> List.foldl' survey sofar (subexpressions expression)

subexpressions :: CoreExpr -> [CoreExpr]
subexpressions expression = case expression of
  Tick _ body -> [body]
  Lam _ body -> [body]
  Cast body _ -> [body]
  App function argument -> [function, argument]
  Let bind body -> body : rhssOfBind bind
  Case subject _ _ alternatives -> subject : rhssOfAlts alternatives
  _ -> []

hasTick :: CoreExpr -> Bool
hasTick (Tick tick _) | isJust (markerOf tick) = True
hasTick expression = any hasTick (subexpressions expression)

canPass :: Id -> Bool
canPass name = isId name && isPointer (idType name) && not (isJoinId name || hasNoBinding name)

-- | The context of a part that runs apart from the code around it, once nothing is waiting.
apart :: Position -> Context -> Context
apart at context = context {position = at, lambdas = [], queued = [], queuedKind = NoAction, isEntered = False}

-- | Store what is waiting before a closure is made, so that the closure need not hold it.
beforeClosures :: Context -> [CoreExpr] -> (Context -> CoreM CoreExpr) -> CoreM CoreExpr
beforeClosures context closures continue
  | isSettled || not (any hasTick closures) = continue context
  | otherwise = flush (recorded (whole context)) (chain context) (\inner -> continue context {chain = inner})
  where
    own = chain context
    isSettled = null (waiting own) && (not (startsCall own) || (isNothing (innermost own) && null (queued context)))

-- | GHC has marked a binder as dead if only a probe uses it.
revived :: Var -> Var
revived binder = if isId binder then zapIdOccInfo binder else binder

-- | Take in the binders that ticks name, and the constraints that an expression may need later.
binding :: [Var] -> Context -> Context
binding binders context = context {chain = List.foldl' add (chain context) (map revived binders)}
  where
    add inner binder
      | isNamed context binder = hold binder (Var binder) (forget binder inner)
      | isGiven binder = hold binder (if isCoVar binder then noNode else Var binder) (forget binder inner)
      | otherwise = inner

isNamed :: Context -> Var -> Bool
isNamed context binder = binder `elemVarSet` named (whole context) && canPass binder

lower :: Context -> CoreExpr -> CoreM CoreExpr
lower context expression = case expression of
  Tick tick body -> maybe (Tick tick <$> lower context body) (\marker -> lowerTick context marker body) (markerOf tick)
  Cast body coercion -> (`Cast` coercion) <$> lower context body
  Lam binder body
    | not (isId binder) -> Lam binder <$> lower context body
    | otherwise -> (if null (lambdas context) then beforeClosures context [body] else ($ context)) $ \outer -> do
        let inner = binding [binder] (apart Tail outer)
        Lam (revived binder) <$> lower inner {lambdas = revived binder : lambdas context} body
  -- An INLINE function has its dictionaries between its lambdas and its entry.
  Let bind body | isEntry expression -> Let (withoutUnfoldings bind) <$> lower context body
  Let {} -> lowerLets context {lambdas = []} expression
  Case subject binder result alternatives -> beforeCase context subject $ \outer -> do
    evaluated <- if hasTick subject then lower (apart Strict outer) subject else pure subject
    let inner = binding [binder] outer {lambdas = []}
    lowered <- forM (map fromAlternative alternatives) $ \(constructor, fields, body) ->
      alternative constructor (map revived fields) <$> lower (binding fields inner) body
    pure (Case evaluated (revived binder) result lowered)
  App {} | (function, arguments) <- collectArgs expression -> beforeClosures context [expression] $ \outer ->
    if not (null (waiting (chain outer))) then pure expression else
      mkApps <$> lower (apart Strict outer) function <*> mapM (lowerArgument outer) arguments
  _ -> pure expression

isEntry :: CoreExpr -> Bool
isEntry (Let bind body) = all (isPredTy . idType) (bindersOf bind) && isEntry body
isEntry (Tick tick _) | Just (Called _, _) <- markerOf tick = True
isEntry _ = False

lowerArgument :: Context -> CoreExpr -> CoreM CoreExpr
lowerArgument context argument
  | exprIsTrivial argument, not (hasTick argument) = pure argument
  | otherwise = lower (apart (if hasLiftedType (exprType argument) then Lazy else Strict) context) argument

-- | A variable that waits across an evaluation is kept alive by it. That is harmless only if the
-- program needs the variable afterwards anyway.
beforeCase :: Context -> CoreExpr -> (Context -> CoreM CoreExpr) -> CoreM CoreExpr
beforeCase context subject continue
  | null (waiting own) = beforeClosures context [subject] continue
  | exprIsTrivial subject, all ((`elemVarSet` used (whole context)) . heldId) (waiting own) = continue context
  | otherwise = flush (recorded (whole context)) own (\inner -> continue context {chain = inner})
  where own = chain context

lowerLets :: Context -> CoreExpr -> CoreM CoreExpr
lowerLets context expression
  | not (any hasTick sides) = lowerBody context (map withoutUnfoldings binds)
  | isSeenBySibling || isSeenByItself = reserve (recorded (whole context)) own (chain context) $ \inner fill -> do
      lowered <- mapM (lowerBind context {chain = inner}) binds
      mkLets lowered . fill <$> lower context {chain = inner} body
  | otherwise = beforeClosures context sides $ \outer -> mapM (lowerBind outer) binds >>= lowerBody outer
  where
    (binds, body) = leadingLets expression
    sides = concatMap rhssOfBind binds
    own = filter (isNamed context) (bindersOfBinds binds)
    -- The guards after the first are such a sibling, which the desugarer makes.
    isSeenBySibling = or [any (/= binder) own | (binder, side) <- flattenBinds binds, hasTick side]
    -- An expression at a stop in a local function may call that function.
    isSeenByItself = or [binder `elem` own && isFunTy (dropForAlls (idType binder)) | (binder, side) <- flattenBinds binds, hasTick side]
    lowerBody outer lowered = mkLets lowered <$> lower (binding own outer) body
    leadingLets (Let bind rest) = let (others, final) = leadingLets rest in (bind : others, final)
    leadingLets other = ([], other)

lowerBind :: Context -> CoreBind -> CoreM CoreBind
lowerBind context bind = withoutUnfoldings <$> case bind of
  NonRec binder side -> NonRec binder <$> lowerSide binder side
  Rec pairs -> Rec <$> forM pairs (\(binder, side) -> (,) binder <$> lowerSide binder side)
  where lowerSide binder = lower (apart (if isJoinId binder then Tail else Lazy) context)

-- | The desugarer's copy of a definition still has the ticks.
withoutUnfoldings :: CoreBind -> CoreBind
withoutUnfoldings bind = case bind of
  NonRec binder side -> NonRec (plain binder) side
  Rec pairs -> Rec [(plain binder, side) | (binder, side) <- pairs]
  where
    plain binder
      | isId binder, unfolding@CoreUnfolding {} <- realIdUnfolding binder, not (isCompulsoryUnfolding unfolding) =
          binder `setIdUnfolding` noUnfolding
      | otherwise = binder

lowerTick :: Context -> (Marker, [Id]) -> CoreExpr -> CoreM CoreExpr
lowerTick context (marker, names) body = case marker of
  Binds number -> foldM (nameValue [number]) context names >>= (`lower` body)
  Building number -> probe context {queued = [], queuedKind = NoAction} [] number body
  Called number -> do
    let expected = parameters (placeOf number)
        binders = reverse (take (length expected) (lambdas context))
        given = if purpose (placeOf number) == Entry && length binders == length expected then binders else []
        entered = context {chain = (chain context) {startsCall = True}, lambdas = []}
    inner <- foldM argument entered (zip expected given)
    case leadsToPlace body of
      Directly -> lower (enqueue number inner) body
      ByMatching -> probeThen inner [] number $ \after -> lower (enqueue number after) {isEntered = True} body
      Not -> probe (enqueue number inner) [number] number body
  At number
    | purpose place == Value, not (null (parameters place)) -> do
        rewritten <- withEntry isOutermost number (concat (parameters place)) body
        maybe at (lower context) rewritten
    | otherwise -> at
    where
      place = placeOf number
      isOutermost = isNothing (placeParent place)
      inner = enqueue number context {lambdas = []}
      isMinor = purpose place == Operand && not (startsLine place)
      -- A constant at the top level is left for `print` to show before its first use.
      staysValue = if isOutermost then isBoxedLiteral body else purpose place /= Statement && isValue body
      at | null (queued context), position context == Lazy, staysValue = lower context (withoutPlaces body)
         | null (queued context), isMinor, position context /= Lazy || queuedKind inner == PlainFunction = lower context body
         | leadsToPlace body == Directly = lower inner body
         | otherwise = probe inner (reverse (queued inner)) number body
  where
    placeOf number = places (sites (whole context)) ! number
    enqueue number inner = inner {queued = number : queued inner, queuedKind = max (queuedKind inner) (actionKind (exprType body))}
    argument inner (numbers, binder) = case boxOf (idType binder) of
      Just box -> noted numbers binder inner {chain = hold binder (mkCoreConApps box [Var binder]) (chain inner)}
      Nothing | canPass binder -> noted numbers binder inner {chain = hold binder (Var binder) (chain inner)}
              | otherwise -> pure inner

-- | A value needs none of the places at its start, even if the first of them would not be dropped.
withoutPlaces :: CoreExpr -> CoreExpr
withoutPlaces expression = case expression of
  Tick tick body | Just (At _, _) <- markerOf tick -> withoutPlaces body
  Tick tick body -> Tick tick (withoutPlaces body)
  Cast body coercion -> Cast (withoutPlaces body) coercion
  Let bind body -> Let bind (withoutPlaces body)
  _ -> expression

-- | Record which source variables a value is. One that no binder has taken in is held from here on.
nameValue :: [Int] -> Context -> Id -> CoreM Context
nameValue numbers context name
  | isOutside, canPass name = noted numbers name context {chain = hold name (Var name) (chain context)}
  | otherwise = noted numbers name context
  where isOutside = isGlobalId name || name `elemVarSet` topLevel (whole context) || name `elem` lambdas context

noted :: [Int] -> Id -> Context -> CoreM Context
noted numbers name context =
  (\inner -> context {chain = inner}) <$> note (recorded (whole context)) name numbers (chain context)

-- | How an expression reaches its first place.
data Leading = Not | ByMatching | Directly deriving (Eq, Ord)

leadsToPlace :: CoreExpr -> Leading
leadsToPlace expression = case expression of
  Tick tick body -> case markerOf tick of
    Just (At _, _) -> Directly
    _ -> leadsToPlace body
  Cast body _ -> leadsToPlace body
  Let _ body -> leadsToPlace body
  Case _ _ _ [sole] | (_, _, body) <- fromAlternative sole -> min ByMatching (leadsToPlace body)
  _ -> Not

probe :: Context -> [Int] -> Int -> CoreExpr -> CoreM CoreExpr
probe context stops place body = probeThen context stops place (`lower` body)

-- | Make a probe, given the places that it stops at and the one at which its frame then waits.
probeThen :: Context -> [Int] -> Int -> (Context -> CoreM CoreExpr) -> CoreM CoreExpr
probeThen outer stops place continue = do
  let known = whole outer
      aliases = constants known ! placeScope (places (sites known) ! place)
  context <- foldM (\inner (number, name) -> nameValue [number] inner name) outer aliases
  flushAllBut (recorded known) 3 (chain context) $ \before -> do
    let needsNode = startsCall before || not (null (waiting before))
    (after, node, values) <- case innermost before of
      Just node | not needsNode -> pure (before, node, [])
      _ -> extended (recorded known) 3 before
    number <- liftIO (atomicModifyIORef' (probes known) (\(next, rows) -> ((next + 1, rows), next)))
    body <- continue (apart Tail context) {chain = after}
    let result = exprType body
        row = List
          [ List (map Number stops), Number place, Number (nodeNumber node), Number (fromEnum (queuedKind context))
          , Flag (position context == Lazy), Flag (startsCall before), Flag (isEntered context), Number (outcomeNumber result) ]
    liftIO (modifyIORef' (probes known) (fmap (IntMap.insert number row)))
    let call name pointers = primCall name (siteAddress number) (outerNode before : pointers) result
    case asCall body of
      Just applied | not needsNode -> call ("call" ++ show (length applied - 1)) applied
      _ -> call ("enter" ++ show (length values)) (Lam (nodeVariable node) body : values)
